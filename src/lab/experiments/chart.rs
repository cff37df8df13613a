//! A sheet as an SVG chart: a panel for each measure, and a line for each method.

use plotters::coord::Shift;
use plotters::prelude::*;

use super::{Column, Sheet};

type Area<'a> = DrawingArea<SVGBackend<'a>, Shift>;

const SIZE: (u32, u32) = (960, 400);
const LEGEND_HEIGHT: u32 = 36;
/// The reader's browser supplies it.
const FONT: &str = "sans-serif";
/// Okabe and Ito's, which colour-blind readers can tell apart.
const COLOURS: [RGBColor; 6] = [
    RGBColor(0, 114, 178),
    RGBColor(213, 94, 0),
    RGBColor(0, 0, 0),
    RGBColor(230, 159, 0),
    RGBColor(0, 158, 115),
    RGBColor(204, 121, 167),
];

pub fn draw(sheet: &Sheet) -> anyhow::Result<String> {
    let mut svg = String::new();
    {
        let whole = SVGBackend::with_string(&mut svg, SIZE).into_drawing_area();
        whole.fill(&WHITE)?;
        let body = whole.margin(10, 0, 0, 0).titled(&sheet.title, (FONT, 20))?;
        let (panels, legend) = body.split_vertically(body.dim_in_pixel().1 - LEGEND_HEIGHT);
        let columns: Vec<_> = sheet.columns.iter().filter(|it| it.is_charted).collect();
        for (panel, column) in panels.split_evenly((1, columns.len())).iter().zip(columns) {
            draw_panel(panel, sheet, column)?;
        }
        draw_legend(&legend, sheet)?;
        whole.present()?;
    }
    Ok(svg)
}

fn draw_panel(area: &Area, sheet: &Sheet, column: &Column) -> anyhow::Result<()> {
    let points = sheet.points();
    let line = |method| -> Vec<_> {
        let value =
            |&point: &usize| Some((point as f64, sheet.value(point, method, column.label)?));
        points.iter().filter_map(value).collect()
    };
    let lines: Vec<_> = sheet.methods().into_iter().map(line).collect();
    let all = || lines.iter().flatten();
    let left = all().map(|&(x, _)| x).fold(f64::MAX, f64::min);
    let right = all().map(|&(x, _)| x).fold(0.0, f64::max);
    let bottom = all().map(|&(_, y)| y).fold(0.0, f64::min);
    let top = all().map(|&(_, y)| y).fold(1e-3, f64::max);
    let margin = (right - left) * 0.04;
    let decimals = usize::from(top < 10.0) + usize::from(top < 1.0);

    let mut chart = ChartBuilder::on(area)
        .margin(12)
        .x_label_area_size(42)
        .y_label_area_size(64)
        .build_cartesian_2d(left - margin..right + margin, bottom..top * 1.08)?;
    chart
        .configure_mesh()
        .max_light_lines(0)
        .bold_line_style(BLACK.mix(0.1))
        .x_labels(8)
        .x_label_formatter(&|x| format!("{x:.0}"))
        .y_label_formatter(&|y| format!("{y:.decimals$}"))
        .x_desc(sheet.axis)
        .y_desc(column.label)
        .label_style((FONT, 15))
        .draw()?;
    // The first method is drawn last, so that nothing hides it.
    for (line, colour) in lines.into_iter().zip(COLOURS).rev() {
        chart.draw_series(LineSeries::new(line.clone(), colour.stroke_width(2)))?;
        chart.draw_series(
            line.into_iter()
                .map(|at| Circle::new(at, 3, colour.filled())),
        )?;
    }
    Ok(())
}

fn draw_legend(area: &Area, sheet: &Sheet) -> anyhow::Result<()> {
    let methods = sheet.methods();
    let slots = area.margin(0, 0, 40, 0).split_evenly((1, methods.len()));
    for ((slot, method), colour) in slots.iter().zip(methods).zip(COLOURS) {
        slot.draw(&PathElement::new(
            [(0, 14), (20, 14)],
            colour.stroke_width(3),
        ))?;
        slot.draw(&Text::new(method, (26, 8), (FONT, 16)))?;
    }
    Ok(())
}
