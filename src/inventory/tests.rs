//! Typed terms and sidecars' lines. `tests/test_inventory.py` compares whole lines with NOAA's.

use super::wording::number;
use super::{Filter, Filters, parse_duration};

fn filter(json: &str) -> crate::Result<Filter> {
    Filter::new(&serde_json::from_str::<Filters>(json).unwrap())
}

#[test]
fn numbers_print_as_in_c() {
    let printed = [0.0, 0.01, 2e-6, -1.5e-6, 1013.25, 0.333_333_33, 1e6, 100_000.0, 0.0001].map(number);
    assert_eq!(
        printed,
        ["0", "0.01", "2e-06", "-1.5e-06", "1013.25", "0.333333", "1e+06", "100000", "0.0001"]
    );
}

#[test]
fn durations_read_in_every_usual_form() {
    for text in ["30", "30h", " 30 Hours", "f030", "1800min", "1.25d", "P1DT6H", "1d6h", "1 days 06:00:00"] {
        assert_eq!(parse_duration(text).unwrap(), 30 * 3600, "{text}");
    }
    for text in ["", "soon", "1e99", "nan", "3 parsecs", "2 months"] {
        assert!(parse_duration(text).is_err(), "{text}");
    }
}

#[test]
fn unclear_terms_are_refused_by_name() {
    let cases = [
        ("times", "01/02/2024"),
        ("times", "2024-2025"),
        ("times", "2024-02-30"),
        ("times", "2025..2024"),
        ("steps", "48..0"),
        ("steps", "0..48 by 0"),
        ("levels", "500 furlongs"),
        ("levels", "surfce"),
        ("levels", "000"),
        ("members", "1.5"),
        ("variables", "t.*"),
        ("variables", ","),
    ];
    for (name, text) in cases {
        let error = filter(&format!(r#"{{"{name}": ["{text}"]}}"#)).unwrap_err();
        assert!(error.cause().contains(text), "{error}");
    }
}

const NOAA: &str = "9:100:d=2026012006:TMP:500 mb:6 hour fcst:ENS=+3";
const ECMWF: &str = r#"{"date": "20260120", "time": "0600", "step": "6", "levtype": "pl", "levelist": "500", "param": "t", "number": "3"}"#;

#[test]
fn lines_of_both_centres_are_judged_alike() {
    let cases = [
        ("variables", &["t", "TMP", "130", "t_isobaricInhPa", "u t"][..], &["u", "APCP", "tp_total"][..]),
        (
            "levels",
            &["500", "50000 Pa", "850-300mb", "pl", "500 mb", "850/500"],
            &["850", "500m", "sfc", "..499"],
        ),
        ("steps", &["6", "f006", "0-12", "0/to/12/by/3", "300..400min", "1mo"], &["0", "7..", "0..12 by 4"]),
        ("members", &["3", "gep03", "1-3", "0 3"], &["control", "4..9"]),
        (
            "times",
            &["2026", "20260120", "2026-01-20 06:00:00", "6Z", "2026-01-20T07:00+01:00"],
            &["12z", "2026-02.."],
        ),
    ];
    for (name, wanted, unwanted) in cases {
        for text in wanted.iter().chain(unwanted) {
            let filter = filter(&format!(r#"{{"{name}": ["{text}"]}}"#)).unwrap();
            assert_eq!(
                [NOAA, ECMWF].map(|line| filter.may_accept(line)),
                [wanted.contains(text); 2],
                "{text}"
            );
        }
    }
}

#[test]
fn a_line_in_other_words_than_ours_may_be_wanted() {
    let cases = [
        (r#"{"variables": ["clwmr"]}"#, "1:0:d=2022101400:CLWMR:1 hybrid level:anl:"),
        (r#"{"variables": ["t2m"]}"#, "1:0:d=21060500:TP:kpds5=228:kpds6=1:kpds7=0:TR=0"),
        (r#"{"variables": ["EFHL"]}"#, "1:0:d=2022101400:var discipline=0 parmcat=7 parm=204:surface:anl:"),
        (r#"{"steps": ["7"]}"#, "1:0:d=2022101400:APCP:surface:0-6 hour acc fcst:"),
        (r#"{"levels": ["0.4"]}"#, r#"{"levtype": "pl", "levelist": "40"}"#),
        (r#"{"match": ":CLMR:"}"#, "1:0:d=2022101400:CLWMR:1 hybrid level:anl:"),
        (r#"{"match": ":TMP:10 mb"}"#, "2:9:d=2026072400:TMP Temperature [K]:10 mb:anl:ens mean"),
        (r#"{"match": ":TMP:"}"#, ECMWF),
        (r#"{"match": "tile=2"}"#, NOAA),
    ];
    for (json, line) in cases {
        assert!(filter(json).unwrap().may_accept(line), "{json}");
    }
    assert!(!filter(r#"{"match": ":TMP:2 m above"}"#).unwrap().may_accept(NOAA));
}
