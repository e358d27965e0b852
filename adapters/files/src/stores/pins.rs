//! Hands new pins to a thread that copies a file.

use std::iter::Peekable;

use arrow_array::cast::AsArray;
use arrow_array::types::UInt64Type;
use futures::channel::mpsc;
use futures::executor::block_on_stream;
use futures::stream::BoxStream;
use futures::{SinkExt, StreamExt, TryStreamExt};
use pinproof_store::{Error, Pins};

use super::blocking;
use super::replace::Replacement;

/// Pins by the position of their row, in order.
pub(super) struct PinQueue(Peekable<Box<dyn Iterator<Item = (u64, String)> + Send>>);

impl PinQueue {
    pub fn take(&mut self, position: u64) -> Option<String> {
        self.0.next_if(|(next, _)| *next == position).map(|(_, pin)| pin)
    }
}

/// Has `copy` make a new file with `pins` in it, and commits that, unless there are none or
/// signing fails. Returns the number of commits.
pub(super) async fn copy_with_pins(
    mut pins: BoxStream<'_, Result<Pins, Error>>,
    copy: impl FnOnce(PinQueue) -> Result<Replacement, Error> + Send + 'static,
) -> Result<u64, Error> {
    let pairs = |Pins { addresses, pins, .. }: Pins| {
        let pairs = addresses.as_primitive::<UInt64Type>().iter().zip(&pins);
        pairs.filter_map(|(position, pin)| Some((position?, pin?.to_owned()))).collect::<Vec<_>>()
    };
    let first = loop {
        match pins.try_next().await?.map(pairs) {
            None => return Ok(0),
            Some(first) if !first.is_empty() => break first,
            Some(_) => {}
        }
    };
    let (mut sender, receiver) = mpsc::channel::<Vec<_>>(2);
    let queue: Box<dyn Iterator<Item = _> + Send> =
        Box::new(first.into_iter().chain(block_on_stream(receiver).flatten()));
    let feed = async move {
        while let Some(page) = pins.next().await {
            if sender.send(pairs(page?)).await.is_err() {
                break;
            }
        }
        Ok(())
    };
    let (replacement, ()) =
        futures::try_join!(blocking(|| copy(PinQueue(queue.peekable()))), feed)?;
    blocking(|| replacement.commit()).await.map(|()| 1)
}
