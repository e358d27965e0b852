//! SQL that lays one JSON object over another within an `UPDATE`, so that no write can come between.

/// `new`, with the other members of `old` in each object at one of `paths`.
///
/// The names on the paths are added to `names`, which must become the parameter `$2`. It works on `json`,
/// since `jsonb` would respell numbers.
pub(crate) fn members<'a>(
    (old, new): (&str, &str),
    paths: &[&'a [String]],
    names: &mut Vec<&'a str>,
) -> String {
    let (alias, mut below) = (format!("m{}", names.len()), String::new());
    let children = paths.iter().filter(|path| path.len() == 1).map(|path| &path[0]);
    for child in children {
        names.push(child);
        let name = format!("($2::text[])[{}]", names.len());
        let within = paths.iter().filter_map(|path| path.strip_prefix(std::slice::from_ref(child)));
        let sides = (&*format!("({old} -> {name})"), &*format!("{alias}.value"));
        let merged = members(sides, &within.collect::<Vec<_>>(), names);
        below += &format!("WHEN {alias}.key = {name} THEN {merged} ");
    }
    let given =
        format!("CASE pg_catalog.json_typeof({new}) WHEN 'object' THEN {new} ELSE '{{}}' END");
    format!(
        "CASE WHEN pg_catalog.json_typeof({old}) = 'object' THEN (\
         SELECT coalesce(pg_catalog.json_object_agg(key, value), '{{}}') FROM (\
         SELECT {alias}.key, CASE {below}WHEN true THEN {alias}.value END AS value \
         FROM pg_catalog.json_each({given}) {alias} \
         UNION ALL SELECT * FROM pg_catalog.json_each({old}) kept \
         WHERE kept.key NOT IN (SELECT pg_catalog.json_object_keys({given}))) every_member\
         ) ELSE {new} END"
    )
}
