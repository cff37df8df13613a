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
    let scale = |value: f64| {
        if column.is_logarithmic {
            value.max(1.0).log10()
        } else {
            value
        }
    };
    let line = |method| -> Vec<_> {
        let value = |&point: &usize| {
            Some((
                point as f64,
                scale(sheet.value(point, method, column.label)?),
            ))
        };
        points.iter().filter_map(value).collect()
    };
    let lines: Vec<_> = sheet.methods().into_iter().map(line).collect();
    let all = || lines.iter().flatten();
    let left = all().map(|&(x, _)| x).fold(f64::MAX, f64::min);
    let right = all().map(|&(x, _)| x).fold(0.0, f64::max);
    let bottom = all()
        .map(|&(_, y)| y)
        .fold(if column.is_logarithmic { f64::MAX } else { 0.0 }, f64::min);
    let bottom = if column.is_logarithmic {
        bottom.floor()
    } else {
        bottom
    };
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
        .y_label_formatter(&|&y| {
            if column.is_logarithmic {
                power_of_ten(y)
            } else {
                format!("{y:.decimals$}")
            }
        })
        .x_desc(sheet.axis)
        .y_desc(column.label)
        .label_style((FONT, 15))
        .draw()?;
    // The first method is drawn last, so that nothing hides it.
    for (index, line) in lines.into_iter().enumerate().rev() {
        let colour = COLOURS[index % COLOURS.len()];
        chart.draw_series(LineSeries::new(line.clone(), colour.stroke_width(2)))?;
        chart.draw_series(
            line.into_iter()
                .map(|at| Circle::new(at, 3, colour.filled())),
        )?;
    }
    Ok(())
}

/// A logarithmic axis is labelled only at whole powers.
fn power_of_ten(exponent: f64) -> String {
    let whole = exponent.round() as usize;
    match ["", "k", "M", "G"]
        .get(whole / 3)
        .filter(|_| (exponent - whole as f64).abs() < 1e-6)
    {
        Some(unit) => format!("1{}{unit}", "0".repeat(whole % 3)),
        None => String::new(),
    }
}

/// Each step to the right adds a nine to the percentile.
pub fn percentile_chart(nanoseconds: &hdrhistogram::Histogram<u64>) -> anyhow::Result<String> {
    let most_nines = (nanoseconds.len() as f64).log10().clamp(1.0, 5.0);
    let point = |step| {
        let nines = most_nines * f64::from(step) / 200.0;
        (
            nines,
            nanoseconds.value_at_quantile(1.0 - 0.1_f64.powf(nines)) as f64 / 1e3,
        )
    };
    let mut svg = String::new();
    {
        let whole = SVGBackend::with_string(&mut svg, SIZE).into_drawing_area();
        whole.fill(&WHITE)?;
        let mut chart = ChartBuilder::on(&whole)
            .margin(12)
            .x_label_area_size(42)
            .y_label_area_size(64)
            .build_cartesian_2d(0.0..most_nines, 0.0..point(200).1.max(1.0) * 1.08)?;
        chart
            .configure_mesh()
            .max_light_lines(0)
            .bold_line_style(BLACK.mix(0.1))
            .x_labels(6)
            .x_label_formatter(&|&nines| {
                format!("{}%", (1e6 * (1.0 - 0.1_f64.powf(nines))).round() / 1e4)
            })
            .x_desc("Percentile")
            .y_desc("Flow set-up, µs")
            .label_style((FONT, 15))
            .draw()?;
        chart.draw_series(LineSeries::new(
            (0..=200).map(point),
            COLOURS[0].stroke_width(2),
        ))?;
        whole.present()?;
    }
    Ok(svg)
}

fn draw_legend(area: &Area, sheet: &Sheet) -> anyhow::Result<()> {
    let methods = sheet.methods();
    let slots = area.margin(0, 0, 40, 0).split_evenly((1, methods.len()));
    for ((slot, method), colour) in slots.iter().zip(methods).zip(COLOURS.iter().cycle()) {
        slot.draw(&PathElement::new(
            [(0, 14), (20, 14)],
            colour.stroke_width(3),
        ))?;
        slot.draw(&Text::new(method, (26, 8), (FONT, 16)))?;
    }
    Ok(())
}
