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
    let agent = run(&org.token("k1"), &[&org], &policy(), &mut PinState::default()).unwrap();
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

#[test]
fn a_credential_answers_the_challenge_whose_nonce_it_has_and_only_once() {
    let (org, challenge) = (Org::new("a.test"), Challenge::new([5; 16], NOW, None));
    let agent = |nonce: Option<&str>| {
        let mut claims = org.claims();
        claims.nonce = nonce.map(String::from);
        let token = org.issuer("k1").issue(&claims, NOW, [1; 16]).unwrap();
        run(&token, &[&org], &policy(), &mut PinState::default()).unwrap()
    };
    let mut challenger = Challenger::new(challenge.clone());
    let (other, own) = (Err(ResponseError::OtherNonce), Some(challenge.nonce()));
    for (nonce, expected) in
        [(None, other), (Some("x"), other), (own, Ok(())), (own, Err(ResponseError::Used))]
    {
        assert_eq!(challenger.accept_credential(&agent(nonce), NOW), expected);
    }
}

#[test]
fn a_challenge_has_room_for_the_longest_token_and_only_the_old_form_signs_a_long_nonce() {
    let challenge = Challenge::new([5; 16], NOW, Some("t".repeat(Credential::MAX_BYTES)));
    let mut message = challenge.to_json();
    message["nonce"] = "A".repeat(43).into();
    let received = Challenge::parse(message.to_string().as_bytes()).unwrap();
    assert_eq!(received.verifier_credential(), challenge.verifier_credential());
    let issuer = || Org::new("a.test").issuer("k1");
    assert!(
        issuer().respond(&received).is_err()
            && issuer().compat(Compat::Sdk03).respond(&received).is_ok()
    );
}
