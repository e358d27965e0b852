use pinproof_gate::Home;
use pinproof_gate::approvals::Approvals;

use super::*;

/// The approvals, as a person's own process opens them, and the id of the one request that waits.
fn waiting(gate: &Fixture) -> (Approvals, String) {
    let approvals = Approvals::of(&Home::open(Some(&gate.folder.path().join("state"))).unwrap());
    let [request] = &approvals.waiting().unwrap()[..] else { panic!("one request should wait") };
    let id = request.id.clone();
    (approvals, id)
}

#[tokio::test]
async fn an_approval_pays_once_for_the_very_call_that_was_shown() {
    let gate = Fixture::new("allow = ['delete_row']");
    assert_eq!(gate.call("delete_row", json!({"row": 1})).await, Err(Cause::Pending));
    let (approvals, id) = waiting(&gate);
    approvals.approve(&id, "operator").unwrap();

    assert_eq!(gate.call("delete_row", json!({"row": 2})).await, Err(Cause::Pending));
    let by_another =
        gate.check("other", &Tool::without_schema("delete_row"), json!({"row": 1})).await;
    assert_eq!(by_another.err().unwrap().cause(), Cause::Pending);
    assert_eq!(gate.call("delete_row", json!({"row": 1})).await, Ok(()));
    assert_eq!(gate.call("delete_row", json!({"row": 1})).await, Err(Cause::Pending));
}

#[tokio::test]
async fn a_denial_reaches_the_call_that_waits() {
    let (gate, echo) =
        (Fixture::new("allow = ['echo']\nflag = ['echo']"), Tool::without_schema("echo"));
    let call = gate.gate.observe(Caller::local("agent")).reason().propose(&echo, json!({})).check();
    let person = async {
        let (approvals, id) = waiting(&gate);
        approvals.deny(&id, "operator").unwrap();
    };
    let (outcome, ()) = tokio::join!(biased; call, person);
    assert_eq!(outcome.err().unwrap().cause(), Cause::Denied);
}

#[tokio::test]
async fn a_write_to_a_hidden_file_follows_its_setting() {
    for (setting, expected) in
        [("flag", Err(Cause::Pending)), ("block", Err(Cause::Reserved)), ("allow", Ok(()))]
    {
        let gate = Fixture::new(&format!(
            "allow = ['write_file', 'read_file']\nhidden_files = '{setting}'\ntools.read_file.access = 'read'"
        ));
        assert_eq!(gate.call("write_file", gate.path("work/.mcp.json")).await, expected);
        assert_eq!(gate.call("read_file", gate.path("work/.mcp.json")).await, Ok(()));
    }
}
