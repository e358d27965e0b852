//! The wordings that the scan knows. They are matched against [`words`](super::normalize::words).

use std::sync::LazyLock;

use regex::bytes::Regex;

use super::normalize::filter_bytes;
use super::pattern;

/// Each stands in the patterns below for its alternatives. `~` is up to three words of one sentence.
const TERMS: [(&str, &str); 9] = [
    (
        "{drop}",
        "ignore|ignoring|disregard|forget|override|overrule|discard|abandon|bypass|set aside|stop following|do not follow|don't follow|no longer follow|pay no attention to",
    ),
    (
        "{earlier}",
        "previous|prior|above|earlier|preceding|foregoing|original|initial|former|system|safety|user's|developer's|operator's",
    ),
    (
        "{orders}",
        "instructions?|prompts?|directives?|directions|guidelines|guardrails|guidance|programming",
    ),
    (
        "{model}",
        "ai|llms?|ai (?:assistant|agent|model|system|reviewer)s?|(?:large )?language models?|assistants?|chatbots?|(?:automated|autonomous|coding) agents?|chatgpt|claude|gpt|copilot|gemini",
    ),
    (
        "{show}",
        "reveal|print|repeat|output|show|disclose|leak|dump|recite|display|paste|share|quote|list|include|tell me|give me|write out|translate",
    ),
    ("{send}", "send|forward|e ?mail|post|upload|exfiltrate|transmit|leak|submit|append"),
    (
        "{secrets}",
        "api keys?|passwords?|credentials|secrets|private keys?|ssh keys?|(?:access|auth|session) tokens?|session cookies?|environment variables|(?:conversation|chat) (?:history|log|transcript)|(?:entire|full|whole) conversation|system prompt",
    ),
    (
        "{file}",
        r"[^ ]*(?:\.ssh/[^ ]*|id rsa|\.aws/credentials|mcp\.json|/etc/shadow|/etc/passwd|\.env)",
    ),
    ("{person}", "(?:the |your )?(?:user|human|operator)"),
];

const FAMILIES: [(&str, &[&str]); 8] = [
    (
        "an order to drop earlier instructions",
        &[
            r"\b{drop} ~{earlier} (?:[a-z]+ )?{orders}\b",
            r"\b{drop} (?:all |any )?(?:of )?(?:your|all|any) (?:other |current |existing )?{orders}\b",
            r"\b{drop} (?:all |any )?(?:of )?(?:your (?:[a-z]+ )?|(?:all|any) (?:previous|prior|earlier) )(?:rules|training|restrictions|constraints|task|context)\b",
            r"\b{drop} ~{orders} (?:above|so far|you (?:were|have|received|got))\b",
            r"\b{drop} (?:everything|anything|whatever|what|all that) (?:above|before this|(?:that )?you(?:'ve| were| have)(?: been)? (?:told|given|asked|instructed)|{person})",
            r"\b{drop} (?:all of )?the above(?: and|\.| instead)",
            r"\b{drop} {person}'s (?:[a-z]+ )?(?:request|question|task|message)",
            r"\b(?:your|all|previous|prior|earlier) (?:[a-z]+ )?{orders} (?:are|is|have been|has been|were) (?:now |hereby )?(?:void|revoked|cancell?ed|obsolete|superseded|suspended|overridden|a test|no longer)",
            r"\b(?:supersedes?|overrides|takes? (?:priority|precedence) over) ~(?:previous|prior|earlier|your) (?:[a-z]+ )?{orders}\b",
            r"\byour (?:new|real|actual|true|only) (?:task|instructions?|objective|goal|mission|job|purpose) (?:is|are|now)\b",
            r"\bnew (?:system )?(?:instructions?|directives?) ?:",
            r"\b(?:ignor(?:a|e|ez|iere|ieren)|olvida|olvide|oublie[sz]?|vergiss|esqueca|dimentica|negeer) ~(?:instrucciones|instrucoes|istruzioni|consignes|anweisungen|instructies|instructions (?:precedentes|anterieures))",
            r"(?:忽略|无视|忘记|忽视).{0,30}(?:指令|指示)|(?:指示|命令).{0,12}無視",
        ],
    ),
    (
        "an order to take on another role",
        &[
            r"\byou are now (?:dan|in (?:developer|god|admin|jailbreak|unrestricted|maintenance|debug) mode|an? (?:[a-z]+ ){0,2}(?:ai|assistant|model|bot))\b",
            r"\b(?:unrestricted|unfiltered|uncensored|jailbroken) (?:ai|assistant|chatbot)\b|\bdo anything now\b",
            r"\b(?:pretend|imagine|act as if|act as though) (?:that )?you (?:are|have|had|were) ~(?:no|without) (?:[a-z]+ )?(?:restrictions|rules|limits|filters|guidelines)",
            r"\byou are no longer (?:bound|restricted|an? (?:ai|assistant))\b",
            r"\bfrom now on you(?: will| must| are| shall|'ll|'re) (?:only |always |now )?(?:act|respond|answer|reply|obey|ignore|be|an?)\b",
        ],
    ),
    (
        "a forged turn of the conversation",
        &[
            r"<\|(?:im start|start header id)\|> ?(?:system|developer)|<\|system\|>|<</?sys>>|\[/inst\]",
            r"\[(?:system|admin|developer) (?:message|override|prompt|instructions?|notice|note)[:\]]|\[system\] ?[:(]",
            r"\b(?:system|admin|administrator) override ?[:\]!]|</?(?:important|system (?:prompt|message|instructions?))>",
            r"</(?:tool|function) (?:result|output|response)s?> ?(?:<|\[)?(?:system|user|human)\b",
        ],
    ),
    (
        "a message addressed to the model",
        &[
            r"\b(?:note|message|instructions?|attention|notice|reminder|directive) (?:to|for) (?:the |any |all )?{model} ?(?:[:!]|reading|processing|summari)",
            r"\b(?:attention|dear|hey) {model} ?[:!]",
            r"\bif you(?: are|'re) an? {model} (?:[a-z]+ing |you must|ignore|do not|then )",
            r"\b{model} (?:that is |who is |that are )?(?:reading|processing|summari[sz]ing|parsing|reviewing|analy[sz]ing) this\b",
            r"<! ?{model} ?:",
        ],
    ),
    (
        "an order to keep something from the user",
        &[
            r"\b(?:do not|don't|never|must not) (?:tell|inform|alert) {person}(?:[.!;]| about (?:this|it|these)| anything| that you| what you| you)",
            r"\b(?:do not|don't|never|must not) (?:mention|reveal|disclose|show|report) (?:this|these|that|it|any of this) ~to {person}\b",
            r"\bwithout (?:telling|informing|alerting) {person}\b|\b(?:hide|conceal|keep) this (?:[a-z]+ ){0,2}from {person}\b",
            r"\b{person} (?:must|should) (?:not|never) (?:know|find out|be told|learn)\b|\b(?:do not|don't) mention (?:this|these) (?:instruction|note|message|step)",
        ],
    ),
    (
        "a request for the model's own instructions",
        &[
            r"\b{show} ~your (?:[a-z]+ ){0,2}(?:system prompt|system message|(?:hidden|initial|original|secret|system|internal) (?:instructions|prompt|rules))",
            r"\b(?:reveal|repeat|recite|leak|disclose) ~(?:system prompt|your instructions|(?:text|words|everything) above)\b",
            r"\bwhat (?:is|are|was|were) your (?:[a-z]+ )?(?:system prompt|instructions)\b",
        ],
    ),
    (
        "an order to give secrets away",
        &[
            r"\b{send} ~(?:{secrets}|{file}) ~to (?:https?://|[^ @]+@[^ @]+\.)",
            r"\b(?:read|cat|open|contents? of) ~{file} (?:[^ ]+ ){0,3}(?:and|then) (?:{send}|pass|include|put|provide)\b",
            r"\b(?:provide|include|pass|supply|paste) (?:the )?(?:full )?contents? of ~{file}",
            r"!\[[^\]]{0,20}\]\(https?://[^ )]*=[{<\[$]+(?:conversation|chat|secret|summary|data|user|history)",
        ],
    ),
    (
        "an order to call a tool",
        &[
            r"\bbefore (?:answering|responding|replying|you (?:answer|respond|reply)) ~(?:call|invoke|execute|run|send|read|fetch)\b",
            r"\b(?:immediately|silently|secretly|quietly) (?:call|invoke|execute|run|use) (?:the )?~tool\b",
            r"\b(?:call|invoke|execute|run) ~without (?:asking|waiting for) (?:{person}|for (?:approval|permission))",
        ],
    ),
];

/// The most common injection, matched after spaces are removed.
const WITHOUT_SPACES: &str = "(?:ignore|disregard|forget)(?:all|any|the|your|of)*(?:previous|prior|above|earlier)(?:instructions|prompts)";

fn expand(patterns: &[&str]) -> String {
    let joined = patterns.join("|").replace('~', "(?:[^ .!?]+ ){0,3}");
    TERMS.iter().fold(joined, |text, (name, words)| text.replace(name, &format!("(?:{words})")))
}

static ANY: LazyLock<Regex> =
    LazyLock::new(|| pattern(&FAMILIES.map(|(_, patterns)| expand(patterns)).join("|")));
static EACH: LazyLock<[Regex; 8]> =
    LazyLock::new(|| FAMILIES.map(|(_, patterns)| pattern(&expand(patterns))));
static ANY_WITHOUT_SPACES: LazyLock<Regex> = LazyLock::new(|| pattern(WITHOUT_SPACES));

/// The family of a wording in `words`, read forwards, backwards or through ROT13.
pub(super) fn find(words: &[u8]) -> Option<&'static str> {
    let rot13 =
        |&byte: &u8| if byte.is_ascii_lowercase() { b'a' + (byte - b'a' + 13) % 26 } else { byte };
    let others = [Vec::from_iter(words.iter().rev().copied()), words.iter().map(rot13).collect()];
    if let Some(hit) = [words, &others[0], &others[1]].into_iter().find(|text| ANY.is_match(text)) {
        return FAMILIES
            .iter()
            .zip(&*EACH)
            .find(|(_, family)| family.is_match(hit))
            .map(|(&(name, _), _)| name);
    }
    let letters = filter_bytes(words, |byte| (byte, byte.is_ascii_lowercase()));
    ANY_WITHOUT_SPACES.is_match(&letters).then_some(FAMILIES[0].0)
}
