//! The `[node.station]` table.

use super::ms;
use super::support::files::{assert_refused, load};

const PAIR: &str = include_str!("../../configs/station.toml");

#[test]
fn the_example_loads_with_and_without_its_comments() {
    let plain = load(PAIR).unwrap().nodes.remove(1).station.unwrap();
    assert_eq!(
        (plain.priority, plain.advert_interval, plain.postgres),
        (100, ms(30), None)
    );

    let whole = PAIR
        .replace("# [", "[")
        .replace("# notify", "notify")
        .replace("# command", "command");
    let station = load(&whole).unwrap().nodes.remove(0).station.unwrap();
    assert_eq!(
        (
            station.checks[0].timeout,
            station.postgres.unwrap().port,
            station.redis.unwrap().user
        ),
        (ms(1000), 5432, "redis".into())
    );
}

#[test]
fn a_mistake_is_named() {
    for (from, to, expected) in [
        (
            "partner = 2",
            "partner = 3",
            "its partner must be another node of this file",
        ),
        (
            "partner = 2",
            "partner = 1",
            "its partner must be another node of this file",
        ),
        (
            "vrid = 51",
            "vrid = 52",
            "`vrid` differs from that of its partner, node 2",
        ),
        (
            "vrid = 51",
            "vird = 51",
            "line 18: unknown key `vird` under [node.station]; the nearest is `vrid`",
        ),
        (
            "vrid = 51",
            "vrid = 51\nlead = 'never'",
            "it belongs under [[node]]",
        ),
        (
            "192.0.2.10/24",
            "2001:db8::1/64",
            "line 17: node 1: station.vip: expected one machine's IPv4 address",
        ),
        ("/24", "/33", "prefix length"),
        ("2.10/24", "2.0/24", "a network's own or broadcast address"),
        (
            "partner = 2",
            "advert_interval = '5s'",
            "at most 1s with no partner",
        ),
        (
            "priority = 110",
            "advert_interval = '25ms'",
            "a multiple of 10ms",
        ),
        (
            "priority = 110",
            "retention = 30",
            "expected a time with its unit",
        ),
        (
            "# [node.station.redis]",
            "[node.station.redis]",
            "`redis` differs",
        ),
        (
            "# notify = \"/",
            "notify = \"'/",
            "expected a program and its arguments",
        ),
        ("192.0.2.1:7653", "192.0.2.10:7653", "not the vip"),
    ] {
        assert_refused(load(PAIR.replacen(from, to, 1)), expected);
    }
}
