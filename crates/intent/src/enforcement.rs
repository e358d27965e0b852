use strum::{Display, EnumString};

/// What held a gate's server to the intent's paths and hosts, as the gate's records say.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Display, EnumString)]
#[strum(serialize_all = "snake_case")]
pub enum Enforcement {
    /// The kernel did, so the arguments of a call say nothing of what it touched.
    Confined,
    /// Nothing did. The paths and hosts among the arguments are judged in its place.
    Unconfined,
    /// The server is on another machine, where the intent's paths and hosts mean nothing.
    Remote,
}
