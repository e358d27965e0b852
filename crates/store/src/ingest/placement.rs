//! Which column of the input goes where in the table.

use arrow_schema::{Field, FieldRef, Schema};

use crate::adapter::{Route, marks, split_path};
use crate::{Columns, Error, Role, Signing};

/// One column of the input, and its place.
pub(super) struct Placement {
    pub index: usize,
    pub route: Route,
    pub role: Role,
}

/// The place of each column of `input`, but for any old pins. A name that `table` has no place for
/// becomes a new column.
pub(super) fn place(
    input: &Schema,
    table: Option<&Schema>,
    signing: &Signing,
) -> Result<Vec<Placement>, Error> {
    let columns = &signing.columns;
    if table.is_none() && columns.framework.is_some() {
        return Err(Error::FrameworkTable);
    }
    let input = rename(input, table, signing)?;
    let empty = Schema::empty();
    let table = table.unwrap_or(&empty);
    let route = |role, name: &str| match Route::find(table, role, name)? {
        Some(route) => Ok(route),
        None if columns.framework.is_some() && role != Role::Pin => Err(role.missing(table, name)),
        None => Ok(Route::top(name)),
    };
    let metadata = match &columns.metadata {
        Some(name) => Some(route(Role::Covered, name)?),
        None => marks::rest_column(table).map(|rest| Route::top(rest.name())),
    };
    let other = |name: &str| match &metadata {
        Some(root) if table.column_with_name(name).is_none() => {
            let is_root = name == "metadata" && columns.framework.is_some();
            if is_root { root.clone() } else { root.within(name) }
        }
        _ => Route::top(name),
    };
    let (roles, pin) = (roles(signing), route(Role::Pin, &columns.pin)?);
    let mut placed: Vec<Placement> = Vec::new();
    for (index, name) in input.fields().iter().map(|field| field.name()).enumerate() {
        let (role, route) = match roles.iter().find(|(_, wanted)| *wanted == name) {
            Some(&(role, _)) => (role, route(role, name)?),
            None => (Role::Covered, other(name)),
        };
        if placed.iter().any(|earlier| earlier.route == route) {
            return Err(Error::RepeatedColumn(name.clone()));
        }
        if route != pin && *name != columns.pin && Some(name) != columns.other_pin.as_ref() {
            placed.push(Placement { index, route, role });
        }
    }

    let cover = signing.cover.iter().chain(&columns.tenant);
    for (role, name) in roles.into_iter().chain(cover.map(|name| (Role::Covered, name))) {
        let wanted = route(role, name)?;
        let gives = |given: &Route| given.path_to(&wanted).or(wanted.path_to(given)).is_some();
        if !placed.iter().any(|placed| gives(&placed.route)) {
            let mut present: Vec<_> =
                input.fields().iter().map(|field| field.name().clone()).collect();
            for placed in placed.iter().filter(|_| role == Role::Covered) {
                present[placed.index] = placed.route.name(table);
            }
            return Err(Error::MissingColumn { role, name: name.clone(), present });
        }
    }
    Ok(placed)
}

/// The objects in JSON columns that something is put into, other than those that the input gives
/// whole, LlamaIndex's node, and a record's own fields, which its store merges.
pub(super) fn shared_objects(
    placed: &[Placement],
    pin: &Route,
    table: &Schema,
    signing: &Signing,
) -> Result<Vec<Route>, Error> {
    let given: Vec<_> = placed.iter().map(|part| part.route.clone()).collect();
    let mut whole = given.clone();
    if let Some(node) = signing.columns.node() {
        whole.extend(Route::find(table, Role::Covered, &node)?);
    }
    let rest = marks::rest_column(table).map(|rest| Route::top(rest.name()));
    let mut shared = Vec::new();
    for Route { column, path } in given.iter().chain([pin]) {
        let is_json = table.field_with_name(column).is_ok_and(marks::is_json);
        for depth in (0..path.len()).filter(|_| is_json) {
            let object = Route { column: column.clone(), path: path[..depth].into() };
            let is_replaced = whole.iter().any(|route| route.path_to(&object).is_some());
            if !is_replaced && Some(&object) != rest.as_ref() && !shared.contains(&object) {
                shared.push(object);
            }
        }
    }
    Ok(shared)
}

/// The names that the input must have.
fn roles(signing: &Signing) -> Vec<(Role, &String)> {
    let Columns { id, text, vector, .. } = &signing.columns;
    let text = signing.signs_source.then_some((Role::Text, text));
    [(Role::Id, id)].into_iter().chain(text).chain([(Role::Vector, vector)]).collect()
}

/// The position of the vectors in `input`.
pub(super) fn vector_position(input: &Schema, signing: &Signing) -> Result<usize, Error> {
    let (input, name) = (rename(input, None, signing)?, &signing.columns.vector);
    input.index_of(name).map_err(|_| Role::Vector.missing(&input, name))
}

/// The input's columns, with a header such as ` ID` respelled as the `id` that is wanted.
fn rename(input: &Schema, table: Option<&Schema>, signing: &Signing) -> Result<Schema, Error> {
    let columns = &signing.columns;
    let stored =
        table.into_iter().flat_map(|table| table.fields().iter().map(|field| field.name()));
    let wanted = [&columns.id, &columns.vector, &columns.text, &columns.pin];
    let known: Vec<_> = wanted.into_iter().chain(&signing.cover).chain(stored).collect();
    let fold = |name: &str| name.trim().to_lowercase();
    let mut names: Vec<&String> = Vec::new();
    for field in input.fields() {
        let unclaimed = known.iter().filter(|name| input.column_with_name(name).is_none());
        let mut matching = unclaimed.filter(|name| fold(name) == fold(field.name()));
        let name = match matching.next() {
            Some(name) if !known.contains(&field.name()) => name,
            _ => field.name(),
        };
        if names.contains(&name) {
            return Err(Error::RepeatedColumn(name.clone()));
        }
        names.push(name);
    }

    // A file need not know what a store or a framework calls its columns: `text` will do for
    // `page_content`. A name that only a flag gives may be misspelt, so the input must have it.
    let defaults = Columns::default();
    for (role, name) in roles(signing) {
        let default = match role {
            Role::Id => &defaults.id,
            Role::Text => &defaults.text,
            _ => &defaults.vector,
        };
        let path = split_path(name);
        let is_known_name = role == Role::Vector
            || table.is_some_and(|table| path.len() > 1 || table.column_with_name(name).is_some());
        let is_nested = path.len() > 1 && names.contains(&&path[0]);
        if names.contains(&name) || (columns.framework.is_none() && (is_nested || !is_known_name)) {
            continue;
        }
        let fallback = path.last().into_iter().chain([default]).find_map(|other| {
            names.iter().position(|found| fold(found) == fold(other) && !wanted.contains(found))
        });
        if let Some(index) = fallback {
            names[index] = name;
        }
    }
    let rename = |(field, name): (&FieldRef, &String)| Field::clone(field).with_name(name);
    Ok(Schema::new(input.fields().iter().zip(names).map(rename).collect::<Vec<_>>()))
}
