/* SPDX-License-Identifier: BSD-3-Clause */
/* The layout of the connection manager's datagrams: InfiniBand volume 1, chapter 12, annex A11. */
#include <string.h>

#include "mad.h"

/* A big-endian field: its byte, its first bit counted from that byte's top, and its width. */
struct field {
	uint8_t byte, bit, bits;
};

#define BODY 24
#define HEADER(byte, bits) ((struct field){byte, 0, bits})
#define FIELD(byte, bit, bits) ((struct field){BODY + (byte), bit, bits})

#define BASE_VERSION HEADER(0, 8)
#define CLASS HEADER(1, 8)
#define CLASS_VERSION HEADER(2, 8)
#define METHOD HEADER(3, 8)
#define STATUS HEADER(4, 16)
#define TRANSACTION HEADER(8, 64)
#define ATTRIBUTE HEADER(16, 16)

#define SENDER_ID FIELD(0, 0, 32)
#define RECEIVER_ID FIELD(4, 0, 32)
#define SUBJECT FIELD(8, 0, 2)

#define REQ_SERVICE FIELD(8, 0, 48)
#define REQ_PORT FIELD(14, 0, 16)
#define REQ_GUID FIELD(16, 0, 64)
#define REQ_QP FIELD(32, 0, 24)
#define REQ_READS_IN FIELD(35, 0, 8)
#define REQ_READS_OUT FIELD(39, 0, 8)
#define REQ_RECEIVER_TIME FIELD(43, 0, 5)
#define REQ_TRANSPORT FIELD(43, 5, 2)
#define REQ_PSN FIELD(44, 0, 24)
#define REQ_SENDER_TIME FIELD(47, 0, 5)
#define REQ_QP_RETRIES FIELD(47, 5, 3)
#define REQ_PARTITION FIELD(48, 0, 16)
#define REQ_MTU FIELD(50, 0, 4)
#define REQ_RNR_RETRIES FIELD(50, 5, 3)
#define REQ_RETRIES FIELD(51, 0, 4)
#define REQ_SRQ FIELD(51, 4, 1)
#define REQ_LIDS FIELD(52, 0, 32)
#define REQ_SENDER_GID (BODY + 56)
#define REQ_RECEIVER_GID (BODY + 72)
#define REQ_TRAFFIC_CLASS FIELD(92, 0, 8)
#define REQ_HOP_LIMIT FIELD(93, 0, 8)
#define REQ_SERVICE_LEVEL FIELD(94, 0, 4)
#define REQ_ACK_TIME FIELD(95, 0, 5)
#define REQ_IP_CM_VERSION FIELD(140, 0, 4)
#define REQ_IP_VERSION FIELD(141, 0, 4)
#define REQ_SENDER_PORT FIELD(142, 0, 16)
#define REQ_SENDER_IP (BODY + 156)
#define REQ_RECEIVER_IP (BODY + 172)
#define REQ_DATA (BODY + 176)

#define REP_QP FIELD(12, 0, 24)
#define REP_PSN FIELD(20, 0, 24)
#define REP_READS_IN FIELD(24, 0, 8)
#define REP_READS_OUT FIELD(25, 0, 8)
#define REP_ACK_DELAY FIELD(26, 0, 5)
#define REP_RNR_RETRIES FIELD(27, 0, 3)
#define REP_SRQ FIELD(27, 3, 1)
#define REP_GUID FIELD(28, 0, 64)
#define REP_DATA (BODY + 36)

#define REJ_INFO_LENGTH FIELD(9, 0, 7)
#define REJ_REASON FIELD(10, 0, 16)
#define REJ_INFO_GUID FIELD(12, 0, 64)
#define REJ_INFO_MTU FIELD(12, 0, 4)
#define REJ_DATA (BODY + 84)
/* rdma_cm lets a program reject only as a consumer, so the verbs driver says why after the data. */
#define REJ_VERBS_MISFIT FIELD(84 + RDMSG_CM_REPLY_DATA, 0, 8)
#define VERBS_MISFIT_MTU 3

#define MRA_TIME FIELD(9, 0, 5)
#define DREQ_QP FIELD(8, 0, 24)

#define CLASS_CM 7
#define METHOD_GET 0x01
#define METHOD_SET 0x02
#define METHOD_SEND 0x03
#define METHOD_GET_RESPONSE 0x81
#define STATUS_UNSUPPORTED 0x000c
#define SERVICE_IP_TCP 0x0106
#define MOST_RETRIES 7 /* of RNR retries, it means for ever */
#define HOP_LIMIT 64
/* What a peer's QP is told to allow. It is long, since this end acknowledges only when polled. */
#define ACK_TIME 17
#define ACK_DELAY 15

static const uint8_t ipv4_gid_prefix[12] = {[10] = 0xff, [11] = 0xff};

static uint64_t
get(const uint8_t *bytes, struct field field)
{
	unsigned int end = field.bit + field.bits;
	uint64_t value = 0;

	for (unsigned int i = 0; i * 8 < end; i++)
		value = value << 8 | bytes[field.byte + i];
	return value >> (-end % 8) & UINT64_MAX >> (64 - field.bits);
}

/* The field is still zero. */
static void
put(uint8_t *bytes, struct field field, uint64_t value)
{
	unsigned int end = field.bit + field.bits;

	value = (value & UINT64_MAX >> (64 - field.bits)) << (-end % 8);
	for (unsigned int i = (end + 7) / 8; i-- > 0; value >>= 8)
		bytes[field.byte + i] |= (uint8_t)value;
}

static uint16_t
mtu_of_code(uint64_t code)
{
	return code >= 1 && code <= 5 ? MAD_MIN_MTU << (code - 1) : 0;
}

static unsigned int
code_of_mtu(uint16_t mtu)
{
	return rte_fls_u32(mtu / MAD_MIN_MTU);
}

static bool
get_gid(const uint8_t *gid, rte_be32_t *ip)
{
	memcpy(ip, gid + sizeof(ipv4_gid_prefix), sizeof(*ip));
	return memcmp(gid, ipv4_gid_prefix, sizeof(ipv4_gid_prefix)) == 0;
}

static void
put_gid(uint8_t *gid, rte_be32_t ip)
{
	memcpy(gid, ipv4_gid_prefix, sizeof(ipv4_gid_prefix));
	memcpy(gid + sizeof(ipv4_gid_prefix), &ip, sizeof(ip));
}

static void
parse_req(const uint8_t *bytes, struct mad_message *m)
{
	bool ipv4 = get_gid(bytes + REQ_SENDER_GID, &m->sender_ip) &&
		    get_gid(bytes + REQ_RECEIVER_GID, &m->receiver_ip);

	m->receiver_id = 0;
	m->guid = get(bytes, REQ_GUID);
	m->qp_num = get(bytes, REQ_QP);
	m->receive_psn = get(bytes, REQ_PSN);
	m->reads_in = get(bytes, REQ_READS_IN);
	m->reads_out = get(bytes, REQ_READS_OUT);
	m->uses_srq = get(bytes, REQ_SRQ);
	m->sender_port = get(bytes, REQ_SENDER_PORT);
	m->receiver_port = get(bytes, REQ_PORT);
	m->mtu = mtu_of_code(get(bytes, REQ_MTU));
	m->traffic_class = get(bytes, REQ_TRAFFIC_CLASS);
	m->service_level = get(bytes, REQ_SERVICE_LEVEL);
	m->retries = get(bytes, REQ_RETRIES);
	m->time = get(bytes, REQ_SENDER_TIME);
	memcpy(m->data, bytes + REQ_DATA, RDMSG_CM_CONNECT_DATA);

	if (get(bytes, REQ_SERVICE) != SERVICE_IP_TCP)
		m->reason = MAD_REASON_NO_LISTENER;
	else if (get(bytes, REQ_TRANSPORT) != 0)
		m->reason = MAD_REASON_TRANSPORT;
	else if (!ipv4)
		m->reason = MAD_REASON_GID;
	else if (get(bytes, REQ_IP_CM_VERSION) != 0 || get(bytes, REQ_IP_VERSION) != 4)
		m->reason = MAD_REASON_UNSUPPORTED;
	else if (m->mtu == 0)
		m->reason = MAD_REASON_MTU;
}

static void
build_req(const struct mad_message *m, uint8_t *bytes)
{
	put(bytes, REQ_SERVICE, SERVICE_IP_TCP);
	put(bytes, REQ_PORT, m->receiver_port);
	put(bytes, REQ_GUID, m->guid);
	put(bytes, REQ_QP, m->qp_num);
	put(bytes, REQ_READS_IN, m->reads_in);
	put(bytes, REQ_READS_OUT, m->reads_out);
	put(bytes, REQ_RECEIVER_TIME, m->time);
	put(bytes, REQ_PSN, m->receive_psn);
	put(bytes, REQ_SENDER_TIME, m->time);
	put(bytes, REQ_QP_RETRIES, MOST_RETRIES);
	put(bytes, REQ_PARTITION, UINT16_MAX);
	put(bytes, REQ_MTU, code_of_mtu(m->mtu));
	put(bytes, REQ_RNR_RETRIES, MOST_RETRIES);
	put(bytes, REQ_RETRIES, m->retries);
	put(bytes, REQ_SRQ, m->uses_srq);
	put(bytes, REQ_LIDS, UINT32_MAX);
	put_gid(bytes + REQ_SENDER_GID, m->sender_ip);
	put_gid(bytes + REQ_RECEIVER_GID, m->receiver_ip);
	put(bytes, REQ_TRAFFIC_CLASS, m->traffic_class);
	put(bytes, REQ_HOP_LIMIT, HOP_LIMIT);
	put(bytes, REQ_SERVICE_LEVEL, m->service_level);
	put(bytes, REQ_ACK_TIME, ACK_TIME);
	put(bytes, REQ_IP_VERSION, 4);
	put(bytes, REQ_SENDER_PORT, m->sender_port);
	memcpy(bytes + REQ_SENDER_IP, &m->sender_ip, sizeof(m->sender_ip));
	memcpy(bytes + REQ_RECEIVER_IP, &m->receiver_ip, sizeof(m->receiver_ip));
	memcpy(bytes + REQ_DATA, m->data, RDMSG_CM_CONNECT_DATA);
}

static void
parse_rep(const uint8_t *bytes, struct mad_message *m)
{
	m->guid = get(bytes, REP_GUID);
	m->qp_num = get(bytes, REP_QP);
	m->receive_psn = get(bytes, REP_PSN);
	m->reads_in = get(bytes, REP_READS_IN);
	m->reads_out = get(bytes, REP_READS_OUT);
	m->uses_srq = get(bytes, REP_SRQ);
	memcpy(m->data, bytes + REP_DATA, sizeof(m->data));
}

static void
build_rep(const struct mad_message *m, uint8_t *bytes)
{
	put(bytes, REP_QP, m->qp_num);
	put(bytes, REP_PSN, m->receive_psn);
	put(bytes, REP_READS_IN, m->reads_in);
	put(bytes, REP_READS_OUT, m->reads_out);
	put(bytes, REP_ACK_DELAY, ACK_DELAY);
	put(bytes, REP_RNR_RETRIES, MOST_RETRIES);
	put(bytes, REP_SRQ, m->uses_srq);
	put(bytes, REP_GUID, m->guid);
	memcpy(bytes + REP_DATA, m->data, sizeof(m->data));
}

static void
parse_rej(const uint8_t *bytes, struct mad_message *m)
{
	m->subject = get(bytes, SUBJECT);
	m->reason = get(bytes, REJ_REASON);
	memcpy(m->data, bytes + REJ_DATA, sizeof(m->data));
	if (m->reason == MAD_REASON_TIMEOUT)
		m->guid = get(bytes, REJ_INFO_GUID);
	else if (m->reason == MAD_REASON_MTU && get(bytes, REJ_INFO_LENGTH) > 0)
		m->mtu = mtu_of_code(get(bytes, REJ_INFO_MTU));
	else if (m->reason == MAD_REASON_CONSUMER &&
		 get(bytes, REJ_VERBS_MISFIT) == VERBS_MISFIT_MTU)
		m->reason = MAD_REASON_MTU;
}

static void
build_rej(const struct mad_message *m, uint8_t *bytes)
{
	put(bytes, SUBJECT, m->subject);
	put(bytes, REJ_REASON, m->reason);
	memcpy(bytes + REJ_DATA, m->data, sizeof(m->data));
	if (m->reason == MAD_REASON_TIMEOUT) {
		put(bytes, REJ_INFO_LENGTH, sizeof(m->guid));
		put(bytes, REJ_INFO_GUID, m->guid);
	} else if (m->reason == MAD_REASON_MTU) {
		put(bytes, REJ_INFO_LENGTH, 1);
		put(bytes, REJ_INFO_MTU, code_of_mtu(m->mtu));
	}
}

/* QPs 0 and 1 are for management, and the last number stands for multicast. */
static bool
offers_a_qp(const struct mad_message *m)
{
	return m->qp_num > 1 && m->qp_num != 0xffffff;
}

enum mad_verdict
roce_mad_parse(const uint8_t bytes[ROCE_MAD_SIZE], struct mad_message *m)
{
	*m = (struct mad_message){
		.kind = get(bytes, ATTRIBUTE),
		.transaction = get(bytes, TRANSACTION),
		.sender_id = get(bytes, SENDER_ID),
		.receiver_id = get(bytes, RECEIVER_ID),
	};
	if (get(bytes, BASE_VERSION) != 1)
		return MAD_MALFORMED;
	if (get(bytes, CLASS) != CLASS_CM || get(bytes, CLASS_VERSION) != 2 ||
	    get(bytes, METHOD) != METHOD_SEND)
		return MAD_UNSUPPORTED;
	switch (m->kind) {
	case MAD_REQ:
		parse_req(bytes, m);
		return offers_a_qp(m) ? MAD_SOUND : MAD_MALFORMED;
	case MAD_REP:
		parse_rep(bytes, m);
		return offers_a_qp(m) ? MAD_SOUND : MAD_MALFORMED;
	case MAD_REJ:
		parse_rej(bytes, m);
		break;
	case MAD_MRA:
		m->subject = get(bytes, SUBJECT);
		m->time = get(bytes, MRA_TIME);
		break;
	case MAD_DREQ:
		m->qp_num = get(bytes, DREQ_QP);
		break;
	case MAD_RTU:
	case MAD_DREP:
		break;
	default:
		return MAD_UNSUPPORTED;
	}
	return m->subject <= MAD_ABOUT_OTHER ? MAD_SOUND : MAD_MALFORMED;
}

void
roce_mad_build(const struct mad_message *m, uint8_t bytes[ROCE_MAD_SIZE])
{
	memset(bytes, 0, ROCE_MAD_SIZE);
	put(bytes, BASE_VERSION, 1);
	put(bytes, CLASS, CLASS_CM);
	put(bytes, CLASS_VERSION, 2);
	put(bytes, METHOD, METHOD_SEND);
	put(bytes, TRANSACTION, m->transaction);
	put(bytes, ATTRIBUTE, m->kind);
	put(bytes, SENDER_ID, m->sender_id);
	put(bytes, RECEIVER_ID, m->receiver_id);
	switch (m->kind) {
	case MAD_REQ:
		build_req(m, bytes);
		break;
	case MAD_REP:
		build_rep(m, bytes);
		break;
	case MAD_REJ:
		build_rej(m, bytes);
		break;
	case MAD_MRA:
		put(bytes, SUBJECT, m->subject);
		put(bytes, MRA_TIME, m->time);
		break;
	case MAD_DREQ:
		put(bytes, DREQ_QP, m->qp_num);
		break;
	case MAD_RTU:
	case MAD_DREP:
		break;
	}
}

bool
roce_mad_decline(uint8_t bytes[ROCE_MAD_SIZE])
{
	if (get(bytes, METHOD) != METHOD_GET && get(bytes, METHOD) != METHOD_SET)
		return false;
	bytes[METHOD.byte] = METHOD_GET_RESPONSE;
	memset(bytes + STATUS.byte, 0, STATUS.bits / 8);
	put(bytes, STATUS, STATUS_UNSUPPORTED);
	return true;
}
