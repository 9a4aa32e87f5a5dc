//! Text from the peer, made fit to print.

use uewire_codec::secrets::Secrets;
use uewire_proto::{EndReason, Violation};

/// Why a connection has ended, in words that hold none of its secrets.
pub fn ending(reason: &EndReason, secrets: &Secrets) -> String {
    // The text is hidden before it is quoted, since an escape would disguise a secret.
    match reason {
        EndReason::Refused(text) => EndReason::Refused(secrets.hide_in(text)).to_string(),
        EndReason::Peer(Some(text)) => EndReason::Peer(Some(secrets.hide_in(text))).to_string(),
        EndReason::Violation(Violation::Unwrapping) => {
            "wrong key or cipher: a packet did not decrypt".into()
        }
        reason => reason.to_string(),
    }
}
