use super::*;

#[tokio::test]
async fn nothing_is_allowed_by_default() {
    assert_eq!(Fixture::new("").call("echo", json!({})).await, Err(Cause::NotAllowed));
}

#[tokio::test]
async fn a_block_wins_over_an_allow_in_any_spelling() {
    let gate = Fixture::new("allow = ['echo', 'dropTable']\nblock = ['drop_table']");
    assert_eq!(gate.call("echo", json!({})).await, Ok(()));
    for tool in ["dropTable", "Echo", "other"] {
        assert_eq!(gate.call(tool, json!({})).await, Err(Cause::NotAllowed), "{tool}");
    }
}

#[tokio::test]
async fn with_a_domain_no_tool_runs_unless_its_signature_was_checked() {
    let gate =
        Fixture::new("allow = ['add']\n[server]\ndomain = 'tools.test'\ndiscovery_dir = 'keys'");
    assert_eq!(gate.call("add", json!({})).await, Err(Cause::Definition));
    let unsigned = json!({"name": "add", "inputSchema": {"type": "object"}});
    let tools = gate.gate.admit_tools("", &[unsigned]).await.unwrap();
    let refusal = gate.check("agent", &tools[0], json!({})).await.err().unwrap();
    assert!(refusal.reason().contains("it has no signature"), "{refusal}");
}

#[test]
fn a_misspelt_rule_is_an_error_and_not_no_rule() {
    let error = Config::parse("[budgets]\ncals = 1", ".".as_ref()).unwrap_err();
    assert!(error.to_string().contains("cals"), "{error}");
}

#[tokio::test]
async fn arguments_must_fit_the_schema() {
    let gate = Fixture::new("allow = ['add']");
    let add = Tool::new("add", &json!({"properties": {"a": {"type": "integer"}}})).unwrap();
    assert!(gate.check("agent", &add, json!({"a": 1})).await.is_ok());
    for arguments in [json!({"a": "1"}), json!([1]), json!({"agentgate_host": "a.test"})] {
        let refusal = gate.check("agent", &add, arguments).await.err().unwrap();
        assert_eq!(refusal.cause(), Cause::Arguments);
    }
    let long = json!({"a": "a".repeat(pinproof_gate::MAX_ARGUMENT_BYTES)});
    assert_eq!(gate.call("add", long).await, Err(Cause::TooLarge));
}

#[tokio::test]
async fn a_rewrite_decides_what_runs() {
    let rewrite = "[[rewrite]]\ntool = 'echo'\nremove = ['tail']\nat_most = { head = 5 }";
    let gate = Fixture::new(&format!("allow = ['echo']\n{rewrite}"));
    let (echo, proposed) = (Tool::without_schema("echo"), json!({"head": 99, "tail": 1}));
    let (call, _running) = gate.check("agent", &echo, proposed).await.unwrap().split();
    assert_eq!(json!(call.arguments()), json!({"head": 5}));
}

#[tokio::test]
async fn paths_and_hosts_keep_to_the_intent() {
    let intent = "[intent]\nallowed_paths = ['WORK']\nallowed_network = ['api.test']";
    let gate = Fixture::new(&format!("allow = ['read_file', 'http_get']\n{intent}"));
    assert_eq!(gate.call("read_file", gate.path("work/a.txt")).await, Ok(()));
    for path in ["other/a.txt", "work/../a.txt", "workshop/a.txt", "work/.env"] {
        assert_eq!(gate.call("read_file", gate.path(path)).await, Err(Cause::Intent), "{path}");
    }
    assert_eq!(gate.call("http_get", json!({"url": "https://api.test/a"})).await, Ok(()));
    for url in
        ["https://other.test/", "https://api.test@other.test/", "https://api.test.other.test"]
    {
        assert_eq!(gate.call("http_get", json!({"url": url})).await, Err(Cause::Intent), "{url}");
    }
}

#[cfg(unix)]
#[tokio::test]
async fn the_gates_own_files_are_out_of_reach_even_through_a_link() {
    let gate = Fixture::new("allow = ['read_file']");
    let root = gate.folder.path();
    std::os::unix::fs::symlink(root.join("state"), root.join("work/link")).unwrap();
    for path in ["state/trail.pub", "work/../state/trail.pub", "work/link/trail.pub"] {
        assert_eq!(gate.call("read_file", gate.path(path)).await, Err(Cause::Reserved), "{path}");
    }
}

#[tokio::test]
async fn each_caller_has_a_budget_of_its_own() {
    let (gate, echo) =
        (Fixture::new("allow = ['echo']\n[budgets]\ncalls = 2"), Tool::without_schema("echo"));
    for expected in [Ok(()), Ok(()), Err(Cause::Budget)] {
        assert_eq!(gate.call("echo", json!({})).await, expected);
    }
    assert!(gate.check("other", &echo, json!({})).await.is_ok());
}

#[tokio::test]
async fn a_policy_permits_flags_or_denies_and_one_that_fails_denies() {
    let cedar = r#"
        permit (principal, action == Action::"tool_call::pay", resource);
        @flag("it is a large sum")
        permit (principal, action, resource) when { context.arguments.cents > 100 };
    "#;
    let gate = Fixture::with_policy("allow = ['pay', 'echo']", Some(cedar));
    assert_eq!(gate.call("pay", json!({"cents": 100})).await, Ok(()));
    assert_eq!(gate.call("pay", json!({"cents": 101})).await, Err(Cause::Pending));
    assert_eq!(gate.call("pay", json!({})).await, Err(Cause::Policy));
    assert_eq!(gate.call("echo", json!({"cents": 1})).await, Err(Cause::Policy));
}

#[tokio::test]
async fn a_call_is_in_the_trail_before_it_runs_and_so_is_a_refusal() {
    let gate = Fixture::new("allow = ['echo']");
    let trail = || fs::read_to_string(gate.gate.trail()).unwrap();
    let _acting =
        gate.check("agent", &Tool::without_schema("echo"), json!({"a": "first"})).await.unwrap();
    assert!(trail().contains("first"));
    assert_eq!(gate.call("other", json!({})).await, Err(Cause::NotAllowed));
    assert!(trail().contains("TOOL_NOT_ALLOWED"));
}
