-- SPDX-License-Identifier: BSD-3-Clause
-- A Wireshark dissector for rdmsg's own captures (doc/capture.md), and for its frames (doc/wire.md)
-- in captures of RoCE. Use it with -X lua_script:rdmsg.lua, or copy it to the plug-in folder.

local rdmsg = Proto("rdmsg", "rdmsg")

local RECORD_HEADER_SIZE, HANDSHAKE_SIZE, TICKET_SIZE = 16, 56, 32
local HEADER_SIZE, CONTROL_SIZE = 16, 40
local COUNT_START = 0xffffff00
local MAGIC = "rm"
local IN, OUT = 1, 2
local HELLO, WELCOME, REFUSAL = 1, 2, 3
local MESSAGE, GRANTED, FRAGMENT, BATCH, CONTROL, FAREWELL = 1, 2, 3, 4, 5, 6
local DEVICE_ERROR = 9
local SEND_FIRST, SEND_MIDDLE, SEND_LAST, SEND_ONLY = 0, 1, 2, 4

local RECORDS = {"summary", "loss", "frame", "read", "write", "failure", "connect", "accept",
    "reject", "establish", "disconnect", "unreachable"}
local DIRECTIONS = {[0] = "neither", "in", "out"}
local STOPS = {[0] = "no", "at its size limit", "by a write error"}
local STATUSES = {[0] = "success", "flushed", "local length error", "local protection error",
    "remote access error", "remote invalid request", "retry exceeded",
    "receiver-not-ready retry exceeded", "bad response", "device error"}
local KINDS = {"hello", "welcome", "refusal"}
local TYPES = {"MESSAGE", "GRANTED", "FRAGMENT", "BATCH", "CONTROL", "FAREWELL"}
local FLAGS = {"finish", "finish_ack", "finish_seen"}
local REASONS = {"finished", "aborted", "disconnected", "timeout", "no_listener", "unreachable",
    "rejected", "expired", "peer_full", "no_worker", "version", "protocol", "stalled",
    "retry_exceeded", "qp_error", "bad_completion", "setup_failed", "device_failed",
    "access_denied", "gave_up", "peer_restarted", "forgotten", "port_down", "moving",
    "wrong_psk", "no_psk", "encrypt_differs", "tampered"}

-- Each field's filter name is "rdmsg." and its key.
local fields = {}
local function declare(kind, key, label, ...)
    fields[key] = ProtoField[kind]("rdmsg." .. key, label, ...)
end

declare("uint8", "record", "Record", base.DEC, RECORDS)
declare("uint8", "direction", "Direction", base.DEC, DIRECTIONS)
declare("uint32", "qp", "Local QP")
declare("uint16", "worker", "Worker")
declare("uint32", "conn", "Connection", base.HEX)
declare("uint64", "summary.dropped", "Records dropped for coming too fast")
declare("uint64", "summary.unwritten", "Records after the file stopped")
declare("bool", "summary.closed", "Closed by its engine")
declare("uint8", "summary.stopped", "Stopped", base.DEC, STOPS)
declare("uint64", "lost", "Records lost here")
declare("uint64", "transfer.address", "Remote address", base.HEX)
declare("uint32", "transfer.rkey", "Remote key", base.HEX)
declare("uint32", "transfer.length", "Length")
declare("uint32", "failure.status", "Status", base.DEC, STATUSES)
declare("uint32", "failure.vendor", "Vendor's code", base.HEX)
declare("uint32", "failure.reason", "Reason", base.DEC, REASONS)
declare("uint32", "attempt", "Set-up attempt")
declare("string", "peer", "Peer")
declare("uint8", "handshake.version", "Version")
declare("uint8", "handshake.kind", "Kind", base.DEC, KINDS, 0xc0)
declare("bool", "handshake.resume", "RESUME", 16, nil, 1)
declare("bool", "handshake.resuming", "RESUMING", 16, nil, 2)
declare("bool", "handshake.packing", "PACKING", 16, nil, 4)
declare("bool", "handshake.probe", "PROBE", 16, nil, 8)
declare("bool", "handshake.translates", "TRANSLATES", 16, nil, 16)
declare("bool", "handshake.quiet", "QUIET", 16, nil, 32)
declare("bool", "handshake.clear", "CLEAR", 16, nil, 64)
declare("uint16", "handshake.quiet_time", "Quiet time (log2 of ms)", base.DEC, nil, 0xf800)
declare("uint16", "handshake.worker", "Listening worker")
declare("uint32", "handshake.max_message", "Longest message")
declare("uint16", "handshake.buffer_size", "Buffer size")
declare("uint8", "handshake.credits", "First credits")
declare("uint8", "handshake.timeout", "Timeout (log2 of ms)")
declare("uint16", "handshake.tag", "Tag", base.HEX)
declare("uint64", "handshake.incarnation", "Incarnation", base.HEX)
declare("bytes", "handshake.data", "Private data")
declare("uint16", "refusal.reason", "Reason", base.DEC, REASONS)
declare("uint32", "refusal.code", "Application's code")
declare("bytes", "ticket.token", "Token")
declare("uint24", "ticket.index", "Index")
declare("uint24", "ticket.attempt", "Attempt")
declare("uint32", "ticket.arrived", "Messages arrived (running)")
declare("uint64", "ticket.incarnation", "Expected incarnation", base.HEX)
declare("uint8", "type", "Type", base.DEC, TYPES)
declare("uint8", "count", "Messages in the batch")
declare("uint16", "tag", "Receiver's tag", base.HEX)
declare("uint32", "length", "Length")
declare("uint32", "limit", "Credit limit (running)", base.HEX)
declare("uint32", "taken", "Messages taken (running)", base.HEX)
declare("uint32", "limit.total", "Credits given so far")
declare("uint32", "taken.total", "Messages taken so far")
declare("bool", "finish", "FINISH", 8, nil, 1)
declare("bool", "finish_ack", "FINISH_ACK", 8, nil, 2)
declare("bool", "finish_seen", "FINISH_SEEN", 8, nil, 4)
declare("uint32", "window", "Window")
declare("uint32", "returned", "Credits returned (running)", base.HEX)
declare("uint32", "returned.total", "Credits returned so far")
declare("uint32", "asks", "Grants asked for (running)", base.HEX)
declare("uint32", "asks.total", "Grants asked for so far")
declare("uint32", "ask_length", "Length of the latest ask")
declare("uint32", "grants", "Grants given (running)", base.HEX)
declare("uint32", "grants.total", "Grants given so far")
declare("uint32", "sent", "Messages sent (running)", base.HEX)
declare("uint32", "sent.total", "Messages sent so far")
declare("uint32", "message.length", "Message length")
declare("bytes", "message.data", "Data")
declare("uint32", "fragment.offset", "Offset in the message")
declare("framenum", "fragment.first", "The message begins in")
declare("framenum", "fragment.last", "The message ends in")
declare("bytes", "fragment.data", "Fragment")
rdmsg.fields = fields

local function declare_expert(key, text, group, severity)
    return ProtoExpert.new("rdmsg." .. key, text, expert.group[group], expert.severity[severity])
end

local experts = {
    malformed = declare_expert("malformed", "Malformed", "MALFORMED", "ERROR"),
    cut = declare_expert("cut", "Only the start was captured", "UNDECODED", "NOTE"),
    unknown = declare_expert("unknown", "Of a later release", "UNDECODED", "WARN"),
    incomplete = declare_expert("incomplete", "The capture lacks records", "SEQUENCE", "WARN"),
    failed = declare_expert("failed", "Failed", "RESPONSE_CODE", "WARN"),
}
rdmsg.experts = experts

local interface_field = Field.new("frame.interface_id")
local opcode_field = Field.new("infiniband.bth.opcode")
local dest_qp_field = Field.new("infiniband.bth.destqp")
local pad_field = Field.new("infiniband.bth.padcnt")

local assemblies -- by worker, then by connection and direction: the message that is under way
local fragments -- by packet number: its message, and its place in it
local roce_tags, roce_qps -- by address and number: those that are known to be rdmsg's

function rdmsg.init()
    assemblies, fragments, roce_tags, roce_qps = {}, {}, {}, {}
end

-- A view is a stretch of `length` bytes, of which the capture has `kept`. All reading goes through
-- it, and what was not kept reads as nil.
local View = {}
View.__index = View

local function view_of(tvb, pinfo, tree)
    return setmetatable({tvb = tvb, pinfo = pinfo, tree = tree, start = 0, kept = tvb:len(),
        length = tvb:reported_len()}, View)
end

function View:range(offset, size)
    return size > 0 and offset + size <= self.kept and self.tvb(self.start + offset, size) or nil
end

function View:part(offset, length, label)
    local part = view_of(self.tvb, self.pinfo, self.tree)
    part.start, part.length = self.start + offset, length
    part.kept = math.max(0, math.min(length, self.kept - offset))
    if label then
        local range = part:range(0, part.kept)
        part.tree = range and self.tree:add(range, label) or self.tree:add(label)
    end
    return part
end

function View:number(offset, size)
    local range = self:range(offset, size)
    return range and (size > 4 and range:le_uint64():tonumber() or range:le_uint())
end

function View:show(key, offset, size)
    local range = self:range(offset, size)
    if range then
        self.tree:add_le(fields[key], range)
    end
    return size <= 8 and self:number(offset, size) or nil
end

function View:derive(key, value)
    self.tree:add(fields[key], value):set_generated()
end

function View:show_running(key, offset)
    local value = self:show(key, offset, 4)
    local total = value and (value - COUNT_START) % 2 ^ 32
    if total then
        self:derive(key .. ".total", total)
    end
    return total
end

function View:say(format, ...)
    self.pinfo.cols.info:append(format:format(...))
end

function View:flag(key, text)
    self.tree:add_proto_expert_info(experts[key], text)
    self:say(" [%s]", text)
end

-- Returns the condition.
function View:require(condition, text)
    if not condition then
        self:flag("malformed", text)
    end
    return condition
end

function View:holds(size, what)
    return self:require(self.length >= size, "Too short for " .. what) and self.kept >= size
end

local function has_bit(value, index)
    return math.floor(value / 2 ^ index) % 2 == 1
end

local function dissect_ticket(view)
    view:show("ticket.token", 0, 16)
    view:show("ticket.index", 16, 3)
    view:show("ticket.attempt", 19, 3)
    view:show("ticket.arrived", 22, 4)
    view:show("ticket.incarnation", 26, 6)
end

local function dissect_terms(view, kind, data_length)
    local features = view:show("handshake.resume", 4, 2)
    local resuming = has_bit(features, 1)
    view:show("handshake.resuming", 4, 2)
    view:show("handshake.packing", 4, 2)
    view:show("handshake.probe", 4, 2)
    view:show("handshake.translates", 4, 2)
    view:show("handshake.quiet", 4, 2)
    view:show("handshake.clear", 4, 2)
    if has_bit(features, 5) then
        view:show("handshake.quiet_time", 4, 2)
    end
    view:show("handshake.worker", 6, 2)
    local max_message = view:show("handshake.max_message", 8, 4)
    local buffer_size = view:show("handshake.buffer_size", 12, 2)
    local credits = view:show("handshake.credits", 14, 1)
    local timeout = view:show("handshake.timeout", 15, 1)
    local tag = view:show("handshake.tag", 16, 2)
    view:show("handshake.incarnation", 18, 6)
    view:say("%s max_message=%d buffer_size=%d credits=%d", resuming and " RESUMING" or "",
        max_message, buffer_size, credits)
    view:require(max_message > 0 and buffer_size >= 64 and (credits > 0 or resuming) and
        timeout >= 3 and timeout <= 31, "Impossible terms")
    if view:require(data_length <= (resuming and 0 or 32), "Too much private data") then
        view:show("handshake.data", 24, data_length)
    end
    if resuming then
        dissect_ticket(view:part(24, TICKET_SIZE, "Ticket"))
    elseif kind == WELCOME and has_bit(features, 0) and
        view:holds(HANDSHAKE_SIZE + TICKET_SIZE, "a ticket") then
        dissect_ticket(view:part(HANDSHAKE_SIZE, TICKET_SIZE, "Ticket"))
    end
    return tag
end

local function has_magic(view)
    return view.kept >= 4 and view:range(0, 2):raw() == MAGIC
end

-- Returns the tag of a hello or a welcome.
local function dissect_handshake(view)
    if not view:holds(4, "a handshake") or not view:require(has_magic(view), "No handshake") then
        return
    end
    if view:show("handshake.version", 2, 1) ~= 1 then
        return view:flag("unknown", "Another version")
    end
    local byte = view:show("handshake.kind", 3, 1)
    local kind = math.floor(byte / 64)
    if not view:require(KINDS[kind], "No such kind") or
        not view:holds(HANDSHAKE_SIZE, "a handshake") then
        return
    end
    view:say(" %s", KINDS[kind])
    if kind ~= REFUSAL then
        return dissect_terms(view, kind, byte % 64)
    end
    local reason = view:show("refusal.reason", 4, 2)
    view:say(" code=%d", view:show("refusal.code", 6, 4))
    view:flag("failed", "Refused: " .. (REASONS[reason] or reason))
end

local function dissect_message(view, offset, length, label)
    local message = view:part(offset, length, ("%s, %d bytes"):format(label, length))
    message:derive("message.length", length)
    message:show("message.data", 0, message.kept)
end

-- Only on the first pass, which takes the packets in order.
local function note_fragment(payload, stream, length)
    local number, message = payload.pinfo.number, stream.messages[stream.key]
    local note = {interrupts = length ~= nil and message ~= nil}
    if length then
        message = {first = number, length = length, filled = 0, parts = {}}
    end
    fragments[number] = note
    stream.messages[stream.key] = nil
    if not message then
        return
    end
    note.message, note.offset = message, message.filled
    message.filled = message.filled + payload.length
    if payload.kept < payload.length then
        message.parts = nil
    elseif message.parts and payload.kept > 0 then
        table.insert(message.parts, payload:range(0, payload.kept):raw())
    end
    if message.filled == message.length then
        message.last = number
    elseif message.filled < message.length then
        stream.messages[stream.key] = message
    end
end

local function dissect_reassembled(view, message)
    local whole = view:part(0, 0)
    if message.parts then
        local bytes = ByteArray.new(table.concat(message.parts), true)
        whole = view_of(bytes:tvb("Reassembled message"), view.pinfo, view.tree)
    end
    dissect_message(whole, 0, message.length, "Reassembled message")
end

-- Only a message's first fragment has a length.
local function dissect_fragment(payload, stream, length)
    payload:show("fragment.data", 0, payload.kept)
    if not stream then
        return
    end
    if not fragments[payload.pinfo.number] then
        note_fragment(payload, stream, length)
    end
    local note = fragments[payload.pinfo.number]
    local message = note.message
    payload:require(not note.interrupts, "The message before is unfinished")
    if not message then
        return payload:flag("incomplete", "The start of its message is missing")
    end
    payload:derive("fragment.offset", note.offset)
    payload:derive("fragment.first", message.first)
    if message.last then
        payload:derive("fragment.last", message.last)
    end
    payload:say(" bytes %d-%d of %d", note.offset, note.offset + payload.length - 1, message.length)
    payload:require(note.offset + payload.length <= message.length, "Longer than its message")
    if message.last == payload.pinfo.number then
        dissect_reassembled(payload, message)
    end
end

-- Whatever has whole messages ends the one that was under way.
local function interrupt(view, stream)
    if stream and not fragments[view.pinfo.number] then
        fragments[view.pinfo.number] = {interrupts = stream.messages[stream.key] ~= nil}
        stream.messages[stream.key] = nil
    end
    view:require(not (stream and fragments[view.pinfo.number].interrupts),
        "The message before is unfinished")
end

local function dissect_start(payload, stream, length)
    payload:say(" length=%d", length)
    if length > payload.length then
        return dissect_fragment(payload, stream, length)
    end
    interrupt(payload, stream)
    if payload:require(length == payload.length, "Longer than its message") then
        dissect_message(payload, 0, length, "Message")
    end
end

local function dissect_batch(payload, count, each, is_partial)
    local offset = each == 0 and 2 * count or 0
    payload:say(" count=%d", count)
    if not payload:require(count > 0, "An empty batch") or
        not (is_partial or payload:holds(offset, "its lengths")) or payload.kept < offset then
        return
    end
    for index = 1, count do
        local length = each > 0 and each or payload:number(2 * (index - 1), 2)
        if not (is_partial or payload:require(offset + length <= payload.length,
            "Too short for its messages")) then
            return
        end
        dissect_message(payload, offset, length, "Message " .. index)
        offset = offset + length
    end
    payload:require(offset >= payload.length, "Longer than its messages")
end

local function dissect_control(view)
    for index, key in ipairs(FLAGS) do
        if has_bit(view:show(key, 1, 1), index - 1) then
            view:say(" %s", key:upper())
        end
    end
    if not view:holds(CONTROL_SIZE, "a control frame") then
        return
    end
    local window = view:show("window", 16, 4)
    view:show_running("returned", 20)
    local asks = view:show_running("asks", 24)
    view:show("ask_length", 28, 4)
    view:say(" window=%d asks=%.0f grants=%.0f sent=%.0f", window, asks,
        view:show_running("grants", 32), view:show_running("sent", 36))
    view:require(window >= 1 and window <= 65535, "Impossible window")
end

-- With no stream, fragments are not joined. A partial frame has more in later packets.
local function dissect_frame(view, stream, is_partial)
    if not view:holds(HEADER_SIZE, "a frame") then
        return
    end
    local kind, length = view:show("type", 0, 1), view:number(4, 4)
    local payload = view:part(HEADER_SIZE, view.length - HEADER_SIZE)
    view:say(" %s", TYPES[kind] or "frame")
    view:show("tag", 2, 2)
    view:show("length", 4, 4)
    local limit, taken = view:show_running("limit", 8), view:show_running("taken", 12)
    if kind == MESSAGE or kind == GRANTED then
        dissect_start(payload, stream, length)
    elseif kind == FRAGMENT then
        if view:require(payload.length > 0, "An empty fragment") then
            dissect_fragment(payload, stream)
        end
    elseif kind == BATCH then
        interrupt(view, stream)
        dissect_batch(payload, view:show("count", 1, 1), length, is_partial)
    elseif kind == CONTROL then
        dissect_control(view)
    elseif not view:require(kind == FAREWELL, "No such type") then
        return
    end
    view:say(" limit=%.0f taken=%.0f", limit, taken)
end

-- These take the body of a record, and where it happened.
local bodies = {}

function bodies.summary(view)
    if not view:holds(18, "a summary") then
        return
    end
    local dropped = view:show("summary.dropped", 0, 8)
    local unwritten = view:show("summary.unwritten", 8, 8)
    local closed = view:show("summary.closed", 16, 1) ~= 0
    local stopped = view:show("summary.stopped", 17, 1)
    if dropped > 0 then
        view:flag("incomplete", ("%.0f records came too fast"):format(dropped))
    end
    if stopped ~= 0 then
        view:flag("incomplete", ("Stopped %s, and lacks the last %.0f records"):format(
            STOPS[stopped] or "early", unwritten))
    end
    if not closed then
        view:flag("incomplete", "Its engine runs still, or was killed")
    elseif dropped == 0 and stopped == 0 then
        view:say(": complete")
    end
end

function bodies.loss(view, place)
    if not view.pinfo.visited then
        assemblies[place.worker] = nil
    end
    if view:holds(8, "a count") then
        view:flag("incomplete", ("%.0f records are missing"):format(view:show("lost", 0, 8)))
    end
end

function bodies.frame(view, place)
    assemblies[place.worker] = assemblies[place.worker] or {}
    dissect_frame(view, {messages = assemblies[place.worker], key = place.stream})
end

function bodies.read(view)
    if view:holds(16, "a transfer") then
        view:show("transfer.address", 0, 8)
        view:show("transfer.rkey", 8, 4)
        view:say(" length=%d", view:show("transfer.length", 12, 4))
    end
end

bodies.write = bodies.read

function bodies.failure(view)
    if view:holds(8, "a failure") then
        local status = view:show("failure.status", 0, 4)
        view:show("failure.vendor", 4, 4)
        local reason = view:show("failure.reason", 8, 4)
        view:flag("failed", status == DEVICE_ERROR and REASONS[reason] or STATUSES[status] or
            "Failed")
    end
end

local function dissect_setup(view, place)
    if not view:holds(5, "a step") or not view:holds(5 + view:number(4, 1), "an address") then
        return
    end
    local peer_length = view:number(4, 1)
    local data = view:part(5 + peer_length, view.length - 5 - peer_length)
    view:show("attempt", 0, 4)
    view:show("peer", 5, peer_length)
    if place.record == "reject" and (data:number(0, 4) or 0) == 0 then
        view:flag("failed", "Nobody listens")
    elseif place.record == "unreachable" then
        view:flag("failed", "The peer cannot be reached")
    elseif place.record ~= "establish" and place.record ~= "disconnect" then
        dissect_handshake(data:part(0, data.length, "Handshake"))
    end
end

for _, record in ipairs({"connect", "accept", "reject", "establish", "disconnect", "unreachable"}) do
    bodies[record] = dissect_setup
end

local function begin(tvb, pinfo, tree)
    local view = view_of(tvb, pinfo, tree:add(rdmsg, tvb()))
    pinfo.cols.protocol:set("rdmsg")
    pinfo.cols.info:clear()
    return view
end

local function finish(view)
    if view.kept < view.length then
        view:flag("cut", "Cut")
    end
    return view.tvb:len()
end

-- A QP's tag has the low half of its connection's handle, with the worker in bits 22 to 31.
local function dissect_place(view)
    local direction, qp = view:show("direction", 3, 1), view:number(4, 4)
    local worker = math.floor(view:number(8, 4) / 2 ^ 22)
    local tag = view:range(8, 8):le_uint64():tohex()
    local interface = interface_field()
    local ours = "engine"
    if worker > 0 then
        view:derive("worker", worker)
        ours = "worker " .. worker
    end
    if qp > 0 then
        view:show("conn", 8, 4)
        view:show("qp", 4, 4)
        ours = ours .. " QP " .. qp
    end
    if direction == IN or direction == OUT then
        view.pinfo.cols.src:set(direction == OUT and ours or "peer")
        view.pinfo.cols.dst:set(direction == OUT and "peer" or ours)
    end
    return {worker = (interface and interface.value or 0) .. " " .. worker,
        stream = tag .. " " .. direction}
end

local function dissect_record(view)
    if not view:holds(RECORD_HEADER_SIZE, "a record") then
        return
    end
    if view:number(0, 1) ~= 1 then
        return view:flag("unknown", "Another version")
    end
    local header_size, record = view:number(1, 1), RECORDS[view:show("record", 2, 1)]
    local place = dissect_place(view)
    if not record then
        return view:flag("unknown", "Another kind of record")
    end
    place.record = record
    view:say("%s", record == "frame" and "SEND" or record:upper())
    if view:require(header_size >= RECORD_HEADER_SIZE and header_size <= view.length,
        "Impossible header") then
        bodies[record](view:part(header_size, view.length - header_size), place)
    end
end

function rdmsg.dissector(tvb, pinfo, tree)
    local view = begin(tvb, pinfo, tree)
    dissect_record(view)
    return finish(view)
end

local function try_roce_handshake(tvb, pinfo, tree)
    local view = view_of(tvb, pinfo)
    if not has_magic(view) or view.length < HANDSHAKE_SIZE then
        return false
    end
    view = begin(tvb, pinfo, tree)
    view:say("CM")
    local tag = dissect_handshake(view)
    if tag then
        roce_tags[tostring(pinfo.src) .. " " .. tag] = true
    end
    finish(view)
    return true
end

-- A QP is rdmsg's once it gets a frame with the tag of a handshake, or else a control frame.
local function is_roce_frame(view, address)
    local kind = view.kept >= HEADER_SIZE and view:number(0, 1)
    if not TYPES[kind] then
        return false
    end
    return roce_tags[address .. " " .. view:number(2, 2)] or kind == CONTROL and
        view.length == CONTROL_SIZE and view:number(1, 1) < 8 and view:number(4, 4) == 0 and
        view:number(18, 2) == 0 and view:number(16, 2) ~= 0
end

local function try_roce_payload(tvb, pinfo, tree)
    local opcode = opcode_field() and opcode_field().value
    local starts = opcode == SEND_FIRST or opcode == SEND_ONLY
    if not starts and opcode ~= SEND_MIDDLE and opcode ~= SEND_LAST then
        return false
    end
    local address, length = tostring(pinfo.dst), tvb:reported_len() - pad_field().value
    local qp = address .. " " .. dest_qp_field().value
    if not roce_qps[qp] and
        not (starts and is_roce_frame(view_of(tvb, pinfo):part(0, length), address)) then
        return false
    end
    roce_qps[qp] = true
    local view = begin(tvb, pinfo, tree):part(0, length)
    view:say("SEND")
    if starts then
        dissect_frame(view, nil, opcode == SEND_FIRST)
    else
        view:say(", continued")
        view:show("fragment.data", 0, view.kept)
    end
    finish(view)
    return true
end

rdmsg:register_heuristic("infiniband.mad.cm.private", try_roce_handshake)
rdmsg:register_heuristic("infiniband.payload", try_roce_payload)
