//! Where a request really comes from.

use std::net::{IpAddr, SocketAddr};

use ipnet::IpNet;
use pinproof_core::agent::wba::HttpRequest;

pub(crate) fn is_proxy(address: IpAddr, proxies: &[IpNet]) -> bool {
    proxies.iter().any(|range| range.contains(&address.to_canonical()))
}

/// The nearest address that is not one of `proxies`. Each proxy appends its own peer, so whatever lies further
/// left was written by the client. `None` if it is not known.
pub(crate) fn client(
    request: &HttpRequest,
    peer: Option<IpAddr>,
    proxies: &[IpNet],
) -> Option<IpAddr> {
    let forwarded = request.joined("x-forwarded-for").unwrap_or_default();
    let (mut nearest, mut earlier) = (peer?, forwarded.rsplit(|&byte| byte == b','));
    while is_proxy(nearest, proxies) {
        let text = str::from_utf8(earlier.next()?).ok()?.trim();
        nearest =
            text.parse().or_else(|_| text.parse().map(|address: SocketAddr| address.ip())).ok()?;
        // A client on a proxy's own network is the last that there is to name.
        if earlier.clone().next().is_none() {
            break;
        }
    }
    Some(nearest)
}
