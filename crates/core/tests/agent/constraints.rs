use pinproof_core::agent::{
    Allowance, Classification, ConstraintError, Constraints, Denial, Fact, Request,
};
use serde_json::json;

use crate::*;

fn read(json: Value) -> Constraints {
    Constraints::from_json(&json).unwrap()
}

fn hours(start: &str, end: &str) -> Value {
    json!({"start": start, "end": end, "timezone": "Europe/Paris"})
}

#[test]
fn constraints_are_compared_by_meaning() {
    let utc = json!({"start": "23:00", "end": "01:00", "timezone": "UTC"});
    for (kind, declared, narrower, looser) in [
        (
            "allowed_domains",
            json!(["*.a.test"]),
            json!(["*.x.A.test", "y.z.a.test"]),
            json!(["a.test"]),
        ),
        ("allowed_domains", json!(["*.a.test"]), json!([]), json!(["evila.test"])),
        ("denied_domains", json!(["x.a.test"]), json!(["*.a.test"]), json!([])),
        ("rate_limit", json!("3600/hour"), json!("1/second"), json!("61/minute")),
        ("data_classification_max", json!("internal"), json!("public"), json!("confidential")),
        ("ip_allowlist", json!(["10.0.0.0/8"]), json!(["10.1.0.0/16"]), json!(["10.0.0.0/7"])),
        ("ip_allowlist", json!(["0.0.0.0/0"]), json!([]), json!(["::/0"])),
        ("valid_hours", hours("22:00", "06:00"), hours("01:00", "02:00"), hours("05:00", "23:00")),
        ("valid_hours", hours("22:00", "06:00"), hours("23:00", "01:00"), utc),
    ] {
        let [declared, narrower, looser] =
            [declared, narrower, looser].map(|value| read(json!({kind: value})));
        assert_eq!(declared.clone().narrowed_by(narrower.clone()), Ok(narrower));
        assert_eq!(declared.clone().narrowed_by(Constraints::default()).as_ref(), Ok(&declared));
        assert_eq!(declared.clone().narrowed_by(looser), Err(ConstraintError::Looser(kind)));
        assert_eq!(read(declared.to_json()), declared);
    }
}

#[test]
fn what_could_not_be_enforced_is_unreadable() {
    for (kind, value) in [
        ("allowed_domains", json!(["*"])),
        ("rate_limit", json!("+1/hour")),
        ("rate_limit", json!("1/day")),
        ("valid_hours", hours("9:00", "17:00")),
        ("valid_hours", json!({"start": "09:00", "end": "17:00", "timezone": "UTC", "days": [1]})),
        ("max_spend", json!(1)),
    ] {
        assert!(
            Constraints::from_json(&json!({kind: value})).unwrap_err().member.starts_with(kind)
        );
    }
}

#[test]
fn each_constraint_is_applied_to_a_request() {
    let limits = read(json!({
        "allowed_domains": ["*.a.test"], "denied_domains": ["hr.a.test"], "data_classification_max": "internal",
        "ip_allowlist": ["10.0.0.0/8"], "valid_hours": hours("09:00", "17:00"),
    }));
    let check = |change: fn(&mut Request)| {
        // 09:00 in Paris, in summer.
        let mut request = Request::at("2026-07-01T07:00:00Z".parse().unwrap());
        request.domain = Fact::Is("api.a.test".parse().unwrap());
        request.address = Fact::Is("::ffff:10.0.0.1".parse().unwrap());
        request.classification = Fact::Is(Classification::Internal);
        change(&mut request);
        limits.permit(&request, &mut Allowance::default()).err()
    };
    let outside = |kind| Some(Denial::Outside(kind));
    assert_eq!(check(|_| ()), None);
    assert_eq!(check(|r| r.domain = Fact::None), None);
    assert_eq!(
        check(|r| r.domain = Fact::Is("hr.a.test".parse().unwrap())),
        outside("denied_domains")
    );
    assert_eq!(
        check(|r| r.domain = Fact::Is("b.test".parse().unwrap())),
        outside("allowed_domains")
    );
    assert_eq!(
        check(|r| r.classification = Fact::Is(Classification::Restricted)),
        outside("data_classification_max")
    );
    assert_eq!(
        check(|r| r.address = Fact::Is("11.0.0.1".parse().unwrap())),
        outside("ip_allowlist")
    );
    assert_eq!(check(|r| r.address = Fact::Unknown), Some(Denial::Unknown("ip_allowlist")));
    assert_eq!(check(|r| r.time = "2026-01-01T07:00:00Z".parse().unwrap()), outside("valid_hours"));
    assert_eq!(check(|r| r.time = "2026-07-01T15:00:00Z".parse().unwrap()), outside("valid_hours"));
}

#[test]
fn no_window_holds_more_requests_than_the_rate() {
    let (limits, mut allowance) = (read(json!({"rate_limit": "2/minute"})), Allowance::default());
    let is_permitted =
        |second: &i64| limits.permit(&Request::at(later(*second)), &mut allowance).is_ok();
    let permitted: Vec<_> =
        [0, 30, 59, 60, 61, 0, 90, 9000, 9000, 9000].into_iter().filter(is_permitted).collect();
    assert_eq!(permitted, [0, 30, 60, 90, 9000, 9000]);
}

#[test]
fn a_pattern_includes_itself_and_not_its_sibling() {
    let [own, other] =
        ["*.a.test", "*.b.test"].map(|pattern| read(json!({"allowed_domains": [pattern]})));
    assert_eq!(own.clone().narrowed_by(own.clone()).as_ref(), Ok(&own));
    assert_eq!(own.narrowed_by(other), Err(ConstraintError::Looser("allowed_domains")));
}

#[test]
fn a_time_of_day_runs_to_midnight_and_no_further() {
    let parse = |end| {
        Constraints::parse(json!({"valid_hours": hours("00:00", end)}).to_string().as_bytes())
    };
    for end in ["00:01", "17:30", "23:59", "24:00"] {
        let limits = parse(end).unwrap();
        assert!(!limits.is_empty() && Constraints::default().is_empty());
        assert_eq!(limits.to_json()["valid_hours"]["end"], end);
    }
    for end in ["00:60", "24:01", "25:00", "17:3", "7:30"] {
        assert_eq!(parse(end).unwrap_err().member, "valid_hours.end");
    }
}
