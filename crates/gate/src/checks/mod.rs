//! The checks of a call that keep state or files of their own.

mod budget;
mod cedar;
mod paths;
mod resolve;
mod rewrite;

pub(crate) use self::budget::BudgetTracker;
pub(crate) use self::cedar::Policies;
pub(crate) use self::paths::PathGuard;
pub(crate) use self::rewrite::Rewrite;
