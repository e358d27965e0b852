//! A schema, a skill's signature, or one of SchemaPin's documents or pin files.

#![no_main]

use pinproof_core::agent::Signer;
use pinproof_core::schema::{
    Bundle, Discovery, Pins, Policy, Revocations, Schema, SignedSchema, SignedSkill, Skill,
    Subject, Version,
};
use pinproof_fuzz::{NOW, key, ok};

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    let verify =
        |subject: &Subject| subject.verify(&key().public_key(), None, &Policy::default(), NOW);
    ok(Bundle::parse(data));
    assert!(ok(Bundle::parse_signed(data, &key().public_key())).is_none());
    ok(Discovery::parse_for_publishing(data));
    ok(Revocations::parse(data));
    ok(Pins::default().with_state(data));
    if let Some(pins) = ok(Pins::parse(data)) {
        assert_eq!(Pins::parse(pins.pins_json().to_string().as_bytes()), Ok(pins));
    }
    let mut skill = Skill::default();
    skill.add_file("SKILL.md", data.len() as u64, [Ok::<_, ()>(data)]).unwrap();
    let skill =
        ok(SignedSkill::parse(skill, Some(data))).map(|signed| Subject::Skill(signed.into()));
    for subject in skill.into_iter().chain(ok(SignedSchema::parse(data)).map(Subject::Schema)) {
        assert!(ok(verify(&subject)).is_none());
    }
    let Some(schema) = ok(Schema::parse(data)) else { return };
    assert_eq!(
        Schema::parse(schema.canonical().as_bytes()).unwrap().canonical(),
        schema.canonical()
    );
    // Signing is slow, and the text that it writes is the same for any key.
    if data.len().is_multiple_of(16)
        && let Some(file) = ok(schema.sign(&key(), Version::V1_4, None, NOW))
    {
        let signed = Subject::Schema(SignedSchema::parse(file.as_bytes()).unwrap());
        verify(&signed).unwrap();
    }
});
