//! Reading encrypted packets under a known key.
//!
//! A datagram is tried twice. As it arrives, it is tried in the stock envelopes, so that the search
//! for the dialect sees it in clear. Once the dialect is known, what is left is tried in that.

use std::borrow::Cow;

use uewire_codec::{Context, Datagram, Profile, Side};
use uewire_proto::transform::{Cipher, DatagramCipher, Key};

use super::Conversation;
use crate::direction::SIDES;
use crate::encryption::{Encryption, KeyCheck};
use crate::plausible::is_plausible;
use crate::{Captured, proxy};

/// ECB proves a key only by its padding. If a datagram shrinks by this many bytes, a wrong key
/// had about one chance in 2^24.
const CONVINCING_PADDING: usize = 4;

/// The stock ciphers under one key.
#[derive(Debug)]
pub(crate) struct Ciphers {
    each: [DatagramCipher; 3],
    /// One profile without ids before the handshake flag, and one with them.
    stock_envelopes: [Profile; 2],
    pub key_check: KeyCheck,
}

impl Ciphers {
    pub fn new(key: &Key) -> Self {
        let stock_envelopes = ["4.21", "5.1"].map(|release| release.parse().unwrap_or_default());
        let cx = Context::new(stock_envelopes[0], Side::Client);
        let sealed = DatagramCipher::new(Cipher::Ecb, key).seal(b"\0key check", None, &cx);
        Self {
            each: Cipher::ALL.map(|cipher| DatagramCipher::new(cipher, key)),
            stock_envelopes,
            key_check: KeyCheck(crc32fast::hash(&sealed.unwrap_or_default()) as u16),
        }
    }

    pub fn get(&self, cipher: Cipher) -> &DatagramCipher {
        self.each.iter().find(|it| it.cipher() == cipher).unwrap_or(&self.each[0])
    }

    /// Decrypts a datagram whose dialect is not known, or is `named`, if the key is sure to fit.
    pub fn open_early(&self, captured: Captured, named: Option<Profile>) -> Captured {
        let is_sure = |clear: &[u8]| clear.len() + CONVINCING_PADDING <= captured.bytes.len();
        let envelopes = named.as_ref().map_or(&self.stock_envelopes[..], std::slice::from_ref);
        let opened =
            envelopes.iter().find_map(|profile| self.open(&captured, profile, None, is_sure));
        opened.unwrap_or(captured)
    }

    /// Decrypts a datagram of a conversation if it can, and notes there how that went.
    pub fn open_in<'a>(
        &self,
        captured: &'a Captured,
        sender: Option<Side>,
        conversation: &mut Conversation,
    ) -> Cow<'a, Captured> {
        let profile = conversation.profile;
        let cx = Context::new(profile, sender.unwrap_or(Side::Client));
        let mut captured = Cow::Borrowed(captured);
        let is_sure = |clear: &[u8]| {
            let decoded = Datagram::decode(clear, &cx);
            let reads = matches!(decoded, Ok(Datagram::Packet(_))) && is_plausible(&decoded);
            reads || conversation.cipher == Some(Cipher::Ecb)
        };
        if captured.encryption.is_none()
            && (profile.handler_bits() > 0 || profile.is_opaque())
            && let Some(opened) = self.open(&captured, &profile, sender, is_sure)
        {
            captured = Cow::Owned(opened);
        }
        match &captured.encryption {
            Some(encryption) => conversation.cipher = Some(encryption.cipher),
            None if captured.is_cut => {}
            None => {
                let payload = &captured.bytes[proxy::unread_len(&captured.bytes, &profile)..];
                let is_opaque = matches!(Datagram::decode(payload, &cx), Ok(Datagram::Opaque(_)));
                conversation.undecrypted += u64::from(is_opaque);
            }
        }
        captured
    }

    /// `is_sure` judges what ECB gives, since that opens some datagrams under any key.
    fn open(
        &self,
        captured: &Captured,
        profile: &Profile,
        sender: Option<Side>,
        is_sure: impl Fn(&[u8]) -> bool,
    ) -> Option<Captured> {
        if captured.is_cut || captured.is_port_unreachable {
            return None;
        }
        let (header, payload) =
            captured.bytes.split_at(proxy::unread_len(&captured.bytes, profile));
        let senders = SIDES.into_iter().filter(|&side| sender.is_none_or(|sender| sender == side));
        // Only a prefix or a suffix makes the sender matter.
        let senders = senders.take(if profile.is_framed() { 2 } else { 1 });
        let mut tries = senders.flat_map(|side| self.each.iter().map(move |cipher| (side, cipher)));
        tries.find_map(|(side, cipher)| {
            let opened = cipher.open(payload, &Context::new(*profile, side)).ok()?;
            let cipher = cipher.cipher();
            (cipher.is_authenticated() || is_sure(&opened.clear)).then(|| {
                let sent = captured.bytes.clone();
                let encryption = Encryption {
                    cipher,
                    iv: opened.iv,
                    sent,
                    key_check: self.key_check,
                    clear_crc: crc32fast::hash(&opened.clear),
                    envelope: *profile,
                };
                let bytes = [header, &opened.clear].concat();
                Captured { bytes, encryption: Some(Box::new(encryption)), ..*captured }
            })
        })
    }
}

/// `named` with the handler bits that this datagram shows, if it shows them. Under a key, `serve` and
/// `connect` add those bits to a release by themselves, and so a reader does too.
pub(super) fn with_handler_bits(named: Profile, datagram: &[u8]) -> Option<Profile> {
    let has_bunches = |profile: &Profile| {
        SIDES.into_iter().any(|side| {
            let decoded = Datagram::decode(datagram, &Context::new(*profile, side));
            matches!(&decoded, Ok(Datagram::Packet(it)) if it.records.bunch_count() > 0)
                && is_plausible(&decoded)
        })
    };
    let changed = ["handler-bits=0", "handler-bits=1", "handler-bits=8"].map(|it| named.with(it));
    let mut fitting = changed.into_iter().flatten().filter(has_bunches);
    fitting.next().filter(|_| fitting.next().is_none())
}
