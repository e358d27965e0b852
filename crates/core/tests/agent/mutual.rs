use pinproof_core::agent::{Challenge, Challenger, Compat, Response, ResponseError, ResponseForms};
use serde_json::json;

use crate::*;

#[test]
fn nothing_but_a_nonce_is_signed() {
    let token = Org::new("a.test").token("k1");
    let signing_input = token.rsplit_once('.').unwrap().0;
    for nonce in [
        signing_input,
        "a|maker|AAAAAAAAAAAAAAAAAAAAAA",
        "AAAA",
        &"A".repeat(88),
        "AAAAAAAAAAAAAAAAAAAAAB",
    ] {
        let message =
            json!({"type": "agentpin-challenge", "nonce": nonce, "timestamp": NOW.to_string()});
        assert_eq!(Challenge::parse(message.to_string().as_bytes()).unwrap_err().member, "nonce");
    }
}

#[test]
fn a_challenge_takes_one_timely_answer_from_the_credentials_key() {
    let org = Org::new("a.test");
    let agent = run(&org.token("k1"), &[&org], &policy(), &mut Memory::default()).unwrap();
    let challenge = Challenge::new([5; 16], NOW, Some("a token".into()));
    let answer = |kid, compat, challenge: &Challenge| {
        let received = Challenge::parse(challenge.to_json().to_string().as_bytes()).unwrap();
        let response = org.issuer(kid).compat(compat).respond(&received).unwrap();
        Response::parse(response.to_json().to_string().as_bytes()).unwrap()
    };
    let (good, legacy) =
        (answer("k1", Compat::Standard, &challenge), answer("k1", Compat::Sdk03, &challenge));
    let mut challenger = Challenger::new(challenge.clone());
    for (response, seconds, expected) in [
        (answer("standby", Compat::Standard, &challenge), 0, Err(ResponseError::SignatureInvalid)),
        (
            answer("k1", Compat::Standard, &Challenge::new([5; 16], NOW, None)),
            0,
            Err(ResponseError::SignatureInvalid),
        ),
        (
            answer("k1", Compat::Standard, &Challenge::new([6; 16], NOW, None)),
            0,
            Err(ResponseError::OtherNonce),
        ),
        (legacy.clone(), 0, Err(ResponseError::Legacy)),
        (good.clone(), 61, Err(ResponseError::Expired)),
        (good.clone(), 60, Ok(())),
        (good, 60, Err(ResponseError::Used)),
    ] {
        assert_eq!(
            challenger.accept(&response, &agent, ResponseForms::Current, later(seconds)),
            expected
        );
    }
    assert_eq!(
        Challenger::new(challenge).accept(&legacy, &agent, ResponseForms::AlsoLegacy, NOW),
        Ok(())
    );
}
