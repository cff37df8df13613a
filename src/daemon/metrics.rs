//! Prometheus metrics. The node only counts; they are put together at each scrape, so a packet
//! costs no look-up and a departed switch's series go away.

use std::collections::BTreeMap;
use std::time::Duration;

use prometheus::TextEncoder;
use prometheus::proto::{self, LabelPair, Metric, MetricFamily, MetricType};

use crate::node::{
    ControllerState, Latency, NodeRole, OverLimit, StationStatus, Status, SwitchStatus,
};
use crate::station::State;

const FLOW_SETUP_BOUNDS: &[f64] = &[
    2.5e-6, 5e-6, 1e-5, 2.5e-5, 5e-5, 1e-4, 2.5e-4, 5e-4, 1e-3, 2.5e-3, 5e-3, 0.01, 0.025, 0.1, 1.0,
];
const FAILOVER_BOUNDS: &[f64] = &[
    1e-3, 2.5e-3, 5e-3, 0.01, 0.025, 0.05, 0.075, 0.1, 0.125, 0.15, 0.25, 0.5, 1.0, 2.5, 10.0,
];

/// Unlike the library's histogram, it takes a whole batch in one step.
#[derive(Clone, Debug)]
pub struct Histogram {
    bounds: &'static [f64],
    /// One for each bound, and one for what is beyond the last.
    counts: Vec<u64>,
    sum: f64,
}

#[derive(Clone, Debug)]
pub struct Histograms {
    pub flow_setup: Histogram,
    pub failover: Histogram,
}

impl Default for Histograms {
    fn default() -> Self {
        let [flow_setup, failover] = [FLOW_SETUP_BOUNDS, FAILOVER_BOUNDS].map(|bounds| Histogram {
            bounds,
            counts: vec![0; bounds.len() + 1],
            sum: 0.0,
        });
        Self {
            flow_setup,
            failover,
        }
    }
}

impl Histogram {
    pub fn observe(&mut self, time: Duration, count: u64) {
        let seconds = time.as_secs_f64();
        self.counts[self.bounds.partition_point(|&bound| bound < seconds)] += count;
        self.sum += seconds * count as f64;
    }

    /// `None` if nothing has been observed since.
    pub fn latency_since(&self, before: &Self) -> Option<Latency> {
        let counts = || {
            self.counts
                .iter()
                .zip(&before.counts)
                .map(|(now, then)| now - then)
        };
        let total = Some(counts().sum::<u64>()).filter(|&it| it > 0)?;
        let quantile = |share: f64| {
            let (mut rank, mut low) = (total as f64 * share, 0.0);
            for (count, &high) in counts().map(|it| it as f64).zip(self.bounds) {
                if rank <= count {
                    return ((low + (high - low) * rank / count) * 1e7).round() / 1e7;
                }
                (rank, low) = (rank - count, high);
            }
            low
        };
        Some(Latency {
            p50_seconds: quantile(0.5),
            p99_seconds: quantile(0.99),
        })
    }

    fn metric(&self) -> Metric {
        let mut total = 0;
        let bucket = |(&bound, &count)| {
            total += count;
            let mut bucket = proto::Bucket::default();
            bucket.set_upper_bound(bound);
            bucket.set_cumulative_count(total);
            bucket
        };
        let mut histogram = proto::Histogram::default();
        histogram.set_bucket(self.bounds.iter().zip(&self.counts).map(bucket).collect());
        histogram.set_sample_count(self.counts.iter().sum());
        histogram.set_sample_sum(self.sum);
        let mut metric = Metric::default();
        metric.set_histogram(histogram);
        metric
    }
}

#[rustfmt::skip]
pub fn render(status: &Status, histograms: &Histograms) -> String {
    use MetricType::{COUNTER, GAUGE, HISTOGRAM};

    let counters = &status.counters;
    let by_dpid = |metric: fn(&SwitchStatus) -> Metric| {
        let of_switch = |switch: &SwitchStatus| labelled(metric(switch), "dpid", &switch.dpid.to_string());
        status.switches.iter().map(of_switch).collect()
    };
    let mastered = status.switches.iter().filter(|switch| switch.role == "master");
    let of_station = |metric: fn(&StationStatus) -> f64| status.station.iter().map(|it| gauge(metric(it))).collect();
    let families = [
        ("flow_setup_seconds", HISTOGRAM, "From a PACKET_IN being readable to its answer being written.", vec![histograms.flow_setup.metric()]),
        ("failover_seconds", HISTOGRAM, "From the old master's last sign of life to the last switch claimed, on the winner.", vec![histograms.failover.metric()]),
        ("packet_in_total", COUNTER, "PACKET_INs taken as master, link probes left out.", by_dpid(|it| counter(it.packet_ins))),
        ("switch_load", GAUGE, "l(v): a moving average of PACKET_INs a second.", by_dpid(|it| gauge(it.load))),
        ("capacity", GAUGE, "C(v): the PACKET_INs a second that this node can answer.", vec![gauge(status.capacity)]),
        ("is_master", GAUGE, "1 on a master, and otherwise 0.", vec![gauge(f64::from(status.role == NodeRole::Master))]),
        ("has_master", GAUGE, "1 on a master or a follower, and 0 on a lost node.", vec![gauge(f64::from(status.master.is_some()))]),
        ("nodes_unreachable", GAUGE, "Nodes that this one knows of and cannot reach.", vec![gauge(status.unreachable.len() as f64)]),
        ("rules", GAUGE, "Rules in force, from the fleet file and the API.", vec![gauge(status.rules.all as f64)]),
        ("rules_rejected", GAUGE, "Rules that some switch has rejected.", vec![gauge(status.rules.rejected as f64)]),
        ("rules_single_copy", GAUGE, "Rules from the API that no other node has on disk.", vec![gauge(status.rules.single_copy as f64)]),
        ("reload_failed", GAUGE, "1 if the last reload was refused, and otherwise 0.", vec![gauge(f64::from(status.reload_error.is_some()))]),
        ("build_info", GAUGE, "1, with the version as a label.", vec![labelled(gauge(1.0), "version", env!("CARGO_PKG_VERSION"))]),
        ("controller_up", GAUGE, "On a node that relays: 1 while its controller is ready, and otherwise 0.", status.controller.iter().map(|&it| gauge(f64::from(it == ControllerState::Up))).collect()),
        ("overloaded", GAUGE, "1 while the load of this node's domain is over its master's capacity.", vec![gauge(f64::from(status.overloaded))]),
        ("elections_total", COUNTER, "Elections that this node took part in.", vec![counter(counters.elections)]),
        ("members", GAUGE, "Reachable nodes in this node's domain.", vec![gauge(status.members.len() as f64)]),
        ("switches_attached", GAUGE, "Switches connected to this node.", vec![gauge(status.switches.len() as f64)]),
        ("switches_mastered", GAUGE, "Switches on which this node is MASTER.", vec![gauge(mastered.count() as f64)]),
        ("links", GAUGE, "Links between switches.", vec![gauge(status.links as f64)]),
        ("hosts", GAUGE, "Hosts whose place is known.", vec![gauge(status.hosts as f64)]),
        ("packet_in_dropped_total", COUNTER, "PACKET_INs dropped because they were cut short, or their switch was not reading.", vec![counter(counters.packet_ins_dropped)]),
        ("switch_errors_total", COUNTER, "OpenFlow errors from switches.", vec![counter(counters.switch_errors)]),
        ("connections_refused_total", COUNTER, "OpenFlow connections closed for a fault of theirs.", vec![counter(counters.connections_refused)]),
        ("peer_messages_rejected_total", COUNTER, "Peer messages that were unsigned, misaddressed or seen before.", vec![counter(counters.peer_messages_rejected)]),
        ("over_limit_total", COUNTER, "How often each limit has refused something.", by_limit(status.over_limit)),
        ("reports_waiting", GAUGE, "Reports that the ground station has yet to acknowledge.", vec![gauge(status.reports_waiting as f64)]),
        ("reports_dropped_total", COUNTER, "Reports dropped because too many were waiting.", vec![counter(counters.reports_dropped)]),
        ("station_active", GAUGE, "1 on a station's machine that is active, and otherwise 0.", of_station(|it| f64::from(it.state == State::Active))),
        ("station_standby", GAUGE, "1 on a station's machine that is standby, and otherwise 0.", of_station(|it| f64::from(it.state == State::Standby))),
        ("journal_entries", GAUGE, "Entries in this machine's journal.", of_station(|it| it.entries as f64)),
        ("journal_single_copy_entries", GAUGE, "Those that the partner's journal lacks.", of_station(|it| it.single_copy as f64)),
    ];
    let families = families.into_iter().filter(|(.., metrics)| !metrics.is_empty());
    let text = TextEncoder.encode_to_string(&families.map(family).collect::<Vec<_>>());
    text.expect("each family has a name and a metric")
}

fn by_limit(counts: OverLimit) -> Vec<Metric> {
    let named =
        serde_json::to_value(counts).and_then(serde_json::from_value::<BTreeMap<String, u64>>);
    let named = named.expect("it is a struct of counts").into_iter();
    named
        .map(|(limit, count)| labelled(counter(count), "limit", &limit))
        .collect()
}

fn family((name, kind, help, metrics): (&str, MetricType, &str, Vec<Metric>)) -> MetricFamily {
    let mut family = MetricFamily::default();
    family.set_name(format!("greylag_{name}"));
    family.set_field_type(kind);
    family.set_help(help.to_owned());
    family.set_metric(metrics);
    family
}

fn counter(value: u64) -> Metric {
    let (mut metric, mut counter) = (Metric::default(), proto::Counter::default());
    counter.set_value(value as f64);
    metric.set_counter(counter);
    metric
}

fn gauge(value: f64) -> Metric {
    let mut gauge = proto::Gauge::default();
    gauge.set_value(value);
    Metric::from_gauge(gauge)
}

fn labelled(mut metric: Metric, name: &str, value: &str) -> Metric {
    let mut label = LabelPair::default();
    label.set_name(name.to_owned());
    label.set_value(value.to_owned());
    metric.set_label(vec![label]);
    metric
}
