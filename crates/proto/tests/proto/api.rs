//! What programs rely on beyond signatures. These checks are made by the compiler.

use std::error::Error;
use std::fmt::Debug;
use std::hash::Hash;

use uewire_proto::codec::{DecodeError, EncodeError, profile::ProfileError, url::UrlError};

use crate::*;

const fn moves_between_threads<T: Clone + Debug + Send + Sync + 'static>() {}
const fn is_a_machine<T: Clone + Debug + Eq + Hash + Send + Sync>() {}
const fn is_an_error<T: Error + Send + Sync + 'static>() {}

const _: () = {
    moves_between_threads::<(
        Client,
        Server,
        uewire_proto::observer::Observer,
        uewire_proto::handshake::Listener,
    )>();
    moves_between_threads::<(ClientEvent, ServerEvent, WholeBunch, Datagram<'static>)>();
    is_a_machine::<(
        uewire_proto::handshake::HandshakeClient,
        uewire_proto::link::Link,
        uewire_proto::travel::Travel,
    )>();
    is_a_machine::<(channel::ChannelReceiver, channel::ChannelSender<u8>)>();
    is_a_machine::<(uewire_proto::login::ClientLogin, uewire_proto::login::ServerLogin)>();
    is_an_error::<CallError>();
    is_an_error::<ConfigError>();
    is_an_error::<DecodeError>();
    is_an_error::<EncodeError>();
    is_an_error::<ProfileError>();
    is_an_error::<UrlError>();
};
