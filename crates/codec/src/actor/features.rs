//! What `net-version` changes on an actor channel.

use crate::Profile;

/// The network version of 4.27 Plus, which branched off before the changes that UE5 made to vectors
/// and movement, and was given a later number than they were.
const UE4_BRANCH: u32 = 26;

impl Profile {
    /// Whether a bunch that opens no channel splits into the same blocks under both profiles.
    pub const fn has_same_blocks_as(&self, other: &Self) -> bool {
        self.has_subobject_outer() == other.has_subobject_outer()
            && self.has_subobject_destroy() == other.has_subobject_destroy()
            && self.net_guid_bits() == other.net_guid_bits()
    }

    /// Whether text with no history may hold a culture-invariant string.
    pub(crate) const fn has_invariant_text(&self) -> bool {
        self.net_version() >= 11
    }

    /// Whether an enum's width has room for its closing entry.
    pub(crate) const fn has_inclusive_enums(&self) -> bool {
        self.net_version() >= 12
    }

    /// Whether each vector of an opening says if it is quantised.
    pub(crate) const fn has_plain_spawn_vectors(&self) -> bool {
        self.net_version() >= 13
    }

    /// Whether a new sub-object says which object holds it.
    pub(crate) const fn has_subobject_outer(&self) -> bool {
        self.net_version() >= 18
    }

    /// Whether a plain vector has 64-bit components.
    pub(crate) const fn has_double_vectors(&self) -> bool {
        self.net_version() >= 22 && self.net_version() != UE4_BRANCH
    }

    /// Whether a quantised vector is in two's complement, not offset binary.
    pub(crate) const fn has_signed_quantization(&self) -> bool {
        self.net_version() >= 23 && self.net_version() != UE4_BRANCH
    }

    /// Whether replicated movement may carry a physics frame and handle.
    pub(crate) const fn has_movement_frame(&self) -> bool {
        self.net_version() >= 25 && self.net_version() != UE4_BRANCH
    }

    /// Whether a content block has a flag that destroys its sub-object.
    pub(crate) const fn has_subobject_destroy(&self) -> bool {
        self.net_version() >= 30
    }

    /// Whether replicated movement may carry an acceleration.
    pub(crate) const fn has_movement_acceleration(&self) -> bool {
        self.net_version() >= 35
    }

    /// Whether a controller's opening has an id after the player's index.
    pub(crate) const fn has_first_player_id(&self) -> bool {
        self.net_version() >= 41
    }

    /// Whether a controller's opening has a second id.
    pub(crate) const fn has_second_player_id(&self) -> bool {
        self.net_version() >= 43
    }
}
