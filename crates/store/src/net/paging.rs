//! Pages that are bounded by bytes, from a server that can only be asked for rows.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use crate::Page;
use crate::adapter::PAGE_BYTES;

const FIRST_ROWS: usize = 16;
const MAX_GROWTH: usize = 16;

/// How many rows to ask for next. It starts small, and follows the size of the rows that come. Clones share it.
#[derive(Clone)]
pub struct PageSize {
    rows: Arc<AtomicUsize>,
    max_rows: usize,
}

impl PageSize {
    /// For a scan whose pages may have up to `max_rows`.
    pub fn new(max_rows: usize) -> Self {
        Self { rows: Arc::new(FIRST_ROWS.min(max_rows).into()), max_rows }
    }

    /// The number of rows to ask for.
    pub fn get(&self) -> usize {
        self.rows.load(Ordering::Relaxed)
    }

    /// `ids` in pages, each of the size that is due when it is taken.
    pub fn chunks<T>(&self, ids: Vec<T>) -> impl Iterator<Item = Vec<T>> + use<T> {
        let (size, mut ids) = (self.clone(), ids.into_iter());
        std::iter::from_fn(move || {
            Some(Vec::from_iter(ids.by_ref().take(size.get()))).filter(|page| !page.is_empty())
        })
    }

    /// Takes note of a page that came.
    pub fn observe(&self, page: &Page) {
        let rows = page.rows.num_rows();
        let row_bytes = page.rows.get_array_memory_size().checked_div(rows).unwrap_or(0);
        let fitting = (PAGE_BYTES / row_bytes.max(1)).min(self.get() * MAX_GROWTH);
        self.rows.store(fitting.clamp(1, self.max_rows), Ordering::Relaxed);
    }
}
