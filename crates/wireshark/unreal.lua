-- Registers uewire's decoder with Wireshark as the protocol `unreal`. The module does all the reading.

local folder = debug.getinfo(1, "S").source:match("^@(.*[/\\])") or "./"
local extension = package.config:sub(1, 1) == "\\" and ".dll" or ".so"
-- A module works only in the Lua that it was built for, so its name has that version.
local path = folder .. "uewire-lua" .. _VERSION:match("%d+%.%d+") .. extension
local open_module, why = package.loadlib(path, "luaopen_uewire")
if not open_module then
    error("run uewire's crates/wireshark/install again for this Wireshark: " .. why)
end
local uewire = open_module()

local unreal = Proto("unreal", "Unreal Engine")
unreal.prefs.engine = Pref.string("Engine", "",
    "The dialect, such as 5.7 or 4.22,handler-bits=1. If it is empty, each flow's is worked out.")
unreal.prefs.schema = Pref.string("Schema file", "",
    "The path of a uewire schema, which names the properties and RPCs of the game's own classes")
unreal.prefs.key = Pref.string("Key", "", "The game's AES-256 key, as 64 hex digits")

local fields, is_generated, is_wide = {}, {}, {}
for id, field in ipairs(uewire.fields) do
    fields[id] = ProtoField.new(field.label, "unreal." .. field.name, ftypes[field.type], nil, base[field.base])
    is_generated[id] = field.is_generated
    is_wide[id] = field.type == "UINT64"
end
unreal.fields = fields

local experts = {}
for id, info in ipairs(uewire.experts) do
    local name, summary, group, severity = table.unpack(info)
    experts[id] = ProtoExpert.new("unreal." .. name, summary, expert.group[group], expert.severity[severity])
end
unreal.experts = experts

local handle, capture, next_item, hosts, host_count

function unreal.init()
    local problems
    capture, next_item, problems = uewire.open(unreal.prefs.engine, unreal.prefs.schema, unreal.prefs.key)
    handle, hosts, host_count = Dissector.get("unreal"), nil, 0
    for _, problem in ipairs(problems) do
        report_failure(problem)
    end
end

-- An address can be compared, but its text changes when its name is resolved. So the hosts are
-- numbered in a search tree, which random ranks keep balanced (a treap).
local function find_host(node, address)
    if not node then
        host_count = host_count + 1
        return { address = address, number = host_count, rank = math.random() }, host_count
    elseif address == node.address then
        return node, node.number
    end
    local side = address < node.address
    local child, number = find_host(node[side], address)
    if child.rank > node.rank then
        node[side], child[not side] = child[not side], node
        return child, number
    end
    node[side] = child
    return node, number
end

local function host_number(address)
    local number
    hosts, number = find_host(hosts, address)
    return number
end

local NONE = {}
-- The bytes of each tab, and the latest item at each depth. Every frame writes over them.
local buffers, parents = {}, {}

-- Adds the items of the frame that the capture was last asked for.
local function add_items(root, tvb, tabs)
    buffers[0], parents[0] = tvb, root
    for number, tab in ipairs(tabs or NONE) do
        buffers[number] = ByteArray.new(tab[2]):tvb(tab[1])
    end
    local add, set_text, set_generated = root.add, root.set_text, root.set_generated
    local range, range_tab, range_start, range_length
    for id, depth, tab, start, length, value, text in next_item do
        -- Many flags in a row share one byte.
        if start ~= range_start or length ~= range_length or tab ~= range_tab then
            range, range_tab, range_start, range_length = buffers[tab](start, length), tab, start, length
        end
        local item
        if value == nil then
            item = add(parents[depth], fields[id], range)
        else
            item = add(parents[depth], fields[id], range, is_wide[id] and UInt64(value) or value)
        end
        if text then set_text(item, text) end
        if is_generated[id] then set_generated(item) end
        parents[depth + 1] = item
    end
end

-- Returns whether the datagram is Unreal's.
local function dissect(tvb, pinfo, tree, is_declared)
    -- An ICMP error quotes a datagram, which is not sent again by that.
    if pinfo.in_error_pkt or tvb:len() == 0 then return false end
    local payload = tvb:raw(0, tvb:len())
    if not pinfo.visited then
        capture:push(pinfo.number, payload, tvb:len() < tvb:reported_len(), pinfo.abs_ts,
            host_number(pinfo.src), pinfo.src_port, host_number(pinfo.dst), pinfo.dst_port, is_declared)
    end
    local info, notes, tabs = capture:frame(pinfo.number, payload)
    if not info then return false end

    local columns = pinfo.cols
    columns.protocol = "Unreal"
    columns.info = info
    local root = tree:add(unreal, tvb())
    if tree:referenced(handle) then
        root:append_text(", " .. info)
        add_items(root, tvb, tabs)
    end
    for _, note in ipairs(notes or NONE) do
        root:add_proto_expert_info(experts[note[1]], note[2])
    end
    return true
end

-- Wireshark calls this for a flow that the heuristic has claimed, and for a port under "Decode As".
function unreal.dissector(tvb, pinfo, tree)
    local is_declared = pinfo.match_uint == pinfo.src_port or pinfo.match_uint == pinfo.dst_port
    return dissect(tvb, pinfo, tree, is_declared) and tvb:len() or 0
end

unreal:register_heuristic("udp", function(tvb, pinfo, tree)
    if not dissect(tvb, pinfo, tree, false) then return false end
    -- Otherwise the heuristics of other protocols would take a datagram now and then.
    pinfo.conversation = unreal
    return true
end)
DissectorTable.get("udp.port"):add_for_decode_as(unreal)
