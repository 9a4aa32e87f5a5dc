//! The messages of a login whose fields differ between releases.

use nom::{Parser, combinator::cond};

use super::field::{Label, MessageField};
use crate::bits::{Cursor, Writer};
use crate::grammar::{Scope, Tracer, map};
use crate::primitive::{Encoding, NetString, PlayerId, Wire, string_field};
use crate::{Context, EncodeError, Layer, NetworkVersion, Parsed, Profile, RuntimeFeatures};

const L: Layer = Layer::Message;

/// The client's first message.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[cfg_attr(
    feature = "serde",
    derive(serde::Serialize, serde::Deserialize),
    serde(deny_unknown_fields)
)]
#[non_exhaustive]
pub struct Hello {
    /// 1 from a little-endian machine. With 0, the other fields are big-endian on the wire.
    pub little_endian: u8,
    /// The client's checksum.
    pub network_version: NetworkVersion,
    /// Names the key to encrypt with; empty for none. From 4.18.
    #[cfg_attr(feature = "serde", serde(skip_serializing_if = "Option::is_none"))]
    pub encryption_token: Option<NetString>,
    /// The client's runtime features; from 5.1.
    #[cfg_attr(feature = "serde", serde(skip_serializing_if = "Option::is_none"))]
    pub features: Option<RuntimeFeatures>,
}

impl Hello {
    /// A little-endian Hello with the fields of this dialect, no token and no features.
    pub fn new(network_version: NetworkVersion, profile: &Profile) -> Self {
        Self {
            little_endian: 1,
            network_version,
            encryption_token: profile.has_encryption_token().then(NetString::default),
            features: profile.has_runtime_features().then(RuntimeFeatures::default),
        }
    }
}

impl MessageField for Hello {
    fn parse<'a>(s: Scope<'_, impl Tracer>, _: Label, i: Cursor<'a>) -> Parsed<'a, Self> {
        let cx = s.cx;
        let profile = &cx.profile;
        let (i, little_endian) = s.read("little endian")(i)?;
        let order = ByteOrder::of(little_endian);
        let version = map(|i| NetworkVersion::read(i, cx), |version| order.version(version));
        let token = |i| {
            if order.swapped {
                NetString::read_swapped(i, cx)
            } else {
                NetString::read_owned(i, cx)
            }
        };
        let features = map(|i| RuntimeFeatures::read(i, cx), |features| order.features(features));
        let (i, network_version) = s.field("network version", version)(i)?;
        let (i, encryption_token) =
            cond(profile.has_encryption_token(), s.field("encryption token", token)).parse(i)?;
        let (i, features) =
            cond(profile.has_runtime_features(), s.field("features", features)).parse(i)?;
        Ok((i, Self { little_endian, network_version, encryption_token, features }))
    }

    fn emit(&self, _: Label, out: &mut Writer<'_>, cx: &Context) -> Result<(), EncodeError> {
        let order = ByteOrder::of(self.little_endian);
        self.little_endian.write(out, cx)?;
        order.version(self.network_version).write(out, cx)?;
        let token = L.optional(
            "encryption token",
            cx.profile.has_encryption_token(),
            self.encryption_token.as_ref(),
        )?;
        if let Some(token) = token {
            L.put(
                "encryption token",
                if order.swapped { token.write_swapped(out, cx) } else { token.write(out, cx) },
            )?;
        }
        write_features(self.features.map(|features| order.features(features)), out, cx)
    }
}

#[derive(Clone, Copy)]
struct ByteOrder {
    swapped: bool,
}

impl ByteOrder {
    fn of(little_endian: u8) -> Self {
        Self { swapped: little_endian == 0 }
    }

    fn version(self, version: NetworkVersion) -> NetworkVersion {
        if self.swapped { NetworkVersion(version.0.swap_bytes()) } else { version }
    }

    fn features(self, features: RuntimeFeatures) -> RuntimeFeatures {
        if self.swapped { RuntimeFeatures(features.0.swap_bytes()) } else { features }
    }
}

fn write_features(
    features: Option<RuntimeFeatures>,
    out: &mut Writer<'_>,
    cx: &Context,
) -> Result<(), EncodeError> {
    let features = L.optional("features", cx.profile.has_runtime_features(), features)?;
    Ok(features.map_or(Ok(()), |features| features.write(out, cx))?)
}

/// The server's answer to a Hello from another build.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[cfg_attr(
    feature = "serde",
    derive(serde::Serialize, serde::Deserialize),
    serde(deny_unknown_fields)
)]
#[non_exhaustive]
pub struct Upgrade {
    /// The server's checksum.
    pub network_version: NetworkVersion,
    /// The server's runtime features; from 5.1.
    #[cfg_attr(feature = "serde", serde(skip_serializing_if = "Option::is_none"))]
    pub features: Option<RuntimeFeatures>,
}

impl Upgrade {
    /// An Upgrade with the fields of this dialect.
    pub fn new(
        network_version: NetworkVersion,
        features: RuntimeFeatures,
        profile: &Profile,
    ) -> Self {
        Self { network_version, features: profile.has_runtime_features().then_some(features) }
    }
}

impl MessageField for Upgrade {
    fn parse<'a>(s: Scope<'_, impl Tracer>, _: Label, i: Cursor<'a>) -> Parsed<'a, Self> {
        let (i, network_version) = s.read("network version")(i)?;
        let (i, features) =
            cond(s.cx.profile.has_runtime_features(), s.read("features")).parse(i)?;
        Ok((i, Self { network_version, features }))
    }

    fn emit(&self, _: Label, out: &mut Writer<'_>, cx: &Context) -> Result<(), EncodeError> {
        self.network_version.write(out, cx)?;
        write_features(self.features, out, cx)
    }
}

/// The client asks to be let in.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[cfg_attr(
    feature = "serde",
    derive(serde::Serialize, serde::Deserialize),
    serde(deny_unknown_fields)
)]
#[non_exhaustive]
pub struct Login {
    /// The answer to Challenge: always `0`, and never checked.
    pub response: NetString,
    /// The URL as it was sent, since [parsing](crate::url::Url) loses things.
    pub url: NetString,
    /// Who the player is.
    pub player_id: PlayerId,
    /// The online platform; from 4.16.
    #[cfg_attr(feature = "serde", serde(skip_serializing_if = "Option::is_none"))]
    pub platform: Option<NetString>,
}

impl Login {
    /// A Login with the fields of this dialect, no player id, and the platform `NULL`.
    pub fn new(url: &str, profile: &Profile) -> Self {
        let as_bytes =
            NetString::encode(url, Encoding::Utf8, 0).filter(|_| profile.has_login_url_bytes());
        Self {
            response: "0".into(),
            url: as_bytes.unwrap_or_else(|| url.into()),
            player_id: PlayerId::new("", profile),
            platform: profile.has_login_platform().then(|| "NULL".into()),
        }
    }

    /// From 4.19 the engine lifts its limit on strings inside this one message.
    fn context(cx: &Context) -> Context {
        let profile = if cx.profile.has_long_login_strings() {
            cx.profile.with_long_strings()
        } else {
            cx.profile
        };
        Context { profile, ..*cx }
    }
}

impl MessageField for Login {
    fn parse<'a>(s: Scope<'_, impl Tracer>, _: Label, i: Cursor<'a>) -> Parsed<'a, Self> {
        let cx = &Self::context(s.cx);
        let s = s.with_context(cx);
        let as_bytes = cx.profile.has_login_url_bytes();
        let url =
            |i| if as_bytes { NetString::read_utf8(i, cx) } else { NetString::read_owned(i, cx) };
        let (i, response) = string_field(s, "response")(i)?;
        let (i, url) = s.field("url", url)(i)?;
        let (i, player_id) = s.read("player id")(i)?;
        let (i, platform) =
            cond(cx.profile.has_login_platform(), string_field(s, "platform")).parse(i)?;
        Ok((i, Self { response, url, player_id, platform }))
    }

    fn emit(&self, _: Label, out: &mut Writer<'_>, cx: &Context) -> Result<(), EncodeError> {
        let cx = &Self::context(cx);
        L.put("response", self.response.write(out, cx))?;
        L.put(
            "url",
            if cx.profile.has_login_url_bytes() {
                self.url.write_utf8(out, cx)
            } else {
                self.url.write(out, cx)
            },
        )?;
        L.put("player id", self.player_id.write(out, cx))?;
        let platform =
            L.optional("platform", cx.profile.has_login_platform(), self.platform.as_ref())?;
        platform.map_or(Ok(()), |platform| L.put("platform", platform.write(out, cx)))
    }
}

/// The server lets the client in, and says what to load.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[cfg_attr(
    feature = "serde",
    derive(serde::Serialize, serde::Deserialize),
    serde(deny_unknown_fields)
)]
#[non_exhaustive]
pub struct Welcome {
    /// The map, which may have `?` options.
    pub map: NetString,
    /// The class of the game mode.
    pub game_mode: NetString,
    /// Where to download missing content; mostly empty.
    pub redirect_url: NetString,
}

impl Welcome {
    /// A Welcome with no redirect URL.
    pub fn new(map: &str, game_mode: &str) -> Self {
        Self { map: map.into(), game_mode: game_mode.into(), redirect_url: NetString::default() }
    }
}

impl MessageField for Welcome {
    fn parse<'a>(s: Scope<'_, impl Tracer>, _: Label, i: Cursor<'a>) -> Parsed<'a, Self> {
        (string_field(s, "map"), string_field(s, "game mode"), string_field(s, "redirect url"))
            .map(|(map, game_mode, redirect_url)| Self { map, game_mode, redirect_url })
            .parse(i)
    }

    fn emit(&self, _: Label, out: &mut Writer<'_>, cx: &Context) -> Result<(), EncodeError> {
        L.put("map", self.map.write(out, cx))?;
        L.put("game mode", self.game_mode.write(out, cx))?;
        L.put("redirect url", self.redirect_url.write(out, cx))
    }
}
