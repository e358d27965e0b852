use futures::channel::mpsc;
use futures::executor::block_on;
use futures::stream::{self, BoxStream};
use futures::{SinkExt, StreamExt};

use crate::Error;

/// Runs a blocking iterator on a thread of its own, which ends when the stream is dropped.
pub fn in_background<T: Send + 'static>(
    mut items: impl Iterator<Item = Result<T, Error>> + Send + 'static,
) -> Result<BoxStream<'static, Result<T, Error>>, Error> {
    let (mut sender, receiver) = mpsc::channel(2);
    let reader = std::thread::Builder::new()
        .spawn(move || items.try_for_each(|item| block_on(sender.send(item))))
        .map_err(|error| Error::Input(error.into()))?;
    // The channel also closes when the reader panics, which must not look like the end of the rows.
    let outcome = stream::once(async { reader.join().err() });
    let failure = outcome.filter_map(|panic| async {
        panic.map(|_| Err(Error::Input("the input is damaged: its reader gave up".into())))
    });
    Ok(receiver.chain(failure).boxed())
}
