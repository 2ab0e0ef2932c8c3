/* SPDX-License-Identifier: BSD-3-Clause */
/* The options and the profiles, and how they are put into effect. */
#include <string.h>

#include "device.h"
#include "path/spec.h"

#define DEFAULTS \
	"fault_seed=1,fault_police=log,fault_qp=0,fault_delay=2ms,fault_outage=100ms," \
	"fault_status=random,fault_memlock=1048576GiB,fault_mtu=1048576GiB"

#define HARDWARE "fault_needs_lkey=on,fault_last_wqe_event=on,fault_junk=always,"

/* Each is the worst that has been reported of its device, and is no model of it. */
#define PROFILES(X) \
	X(none, "") \
	X(qedr, HARDWARE "fault_max_sge=4,fault_last_wqe_twice=10%,fault_send_delay=1%," \
			 "fault_recv_delay=1%") \
	X(rxe, HARDWARE "fault_last_wqe_event=off," \
			"fault_reuse_qp_nums=on,fault_replay=always") \
	X(mlx5, HARDWARE "fault_last_wqe_late=50%,fault_cm_repeat=10%") \
	X(efa, HARDWARE "fault_max_inline=32,fault_max_sge=2,fault_max_srq_wr=0," \
			"fault_reuse_qp_nums=on,fault_replay=always") \
	X(iwarp, HARDWARE "fault_max_sge=4,fault_last_wqe_lost=always,fault_beacon_refused=50%," \
			  "fault_beacon_lost=always") \
	X(lustre, HARDWARE "fault_send_no_wr_id=1/20000,fault_recv_no_wr_id=1/20000") \
	X(minimal, HARDWARE "fault_max_inline=0,fault_max_sge=1,fault_max_srq_wr=0," \
			    "fault_max_cqe=4096,fault_max_qp_wr=128,fault_empty_lost=always," \
			    "fault_last_wqe_event=off,fault_flushes_receives=off") \
	X(slow, "fault_send_delay=2%,fault_recv_delay=2%,fault_cm_delay=50%," \
		"fault_last_wqe_event=on,fault_last_wqe_late=always") \
	X(flaky, "fault_cut=1s,fault_port_flap=3s") \
	X(chaos, HARDWARE "fault_reuse_qp_nums=on,fault_replay=50%,fault_send_delay=1%," \
			  "fault_recv_delay=1%,fault_send_no_wr_id=1/50000," \
			  "fault_recv_no_wr_id=1/50000,fault_send_error=1/50000," \
			  "fault_recv_error=1/50000,fault_post_send=1/50000," \
			  "fault_post_recv=1/50000,fault_no_flush=5%,fault_beacon_refused=5%," \
			  "fault_beacon_lost=5%,fault_last_wqe_lost=5%,fault_last_wqe_twice=10%," \
			  "fault_last_wqe_late=10%,fault_cm_drop=1%,fault_cm_repeat=20%," \
			  "fault_cm_delay=10%,fault_cm_reorder=10%,fault_cm_inject=1%," \
			  "fault_cm_vanish=1%,fault_cut=1/50000,fault_qp_fatal=1/50000," \
			  "fault_black_hole=1/200000,fault_last_wqe_early=1/50000," \
			  "fault_last_wqe_unknown=1/5000,fault_port_flap=5s," \
			  "fault_address_change=10s")

#define PROFILE_NAME(name, options) #name,
#define PROFILE_OPTIONS(name, options) options,
static const char *const profile_names[] = {PROFILES(PROFILE_NAME) NULL};
static const char *const profile_options[] = {PROFILES(PROFILE_OPTIONS)};

static const char *const switches[] = {"auto", "off", "on", NULL};
static const char *const policies[] = {"auto", "log", "abort", "off", NULL};
static const char *const statuses[] = {
	"auto",
	[STATUS_RANDOM] = "random",
	[1 + RDMSG_WC_FLUSH] = "flush",
	[1 + RDMSG_WC_LOCAL_LENGTH] = "local_length",
	[1 + RDMSG_WC_LOCAL_PROTECTION] = "local_protection",
	[1 + RDMSG_WC_REMOTE_ACCESS] = "remote_access",
	[1 + RDMSG_WC_REMOTE_INVALID] = "remote_invalid",
	[1 + RDMSG_WC_RETRY_EXCEEDED] = "retry_exceeded",
	[1 + RDMSG_WC_RNR_EXCEEDED] = "rnr_exceeded",
	[1 + RDMSG_WC_BAD_RESPONSE] = "bad_response",
	[1 + RDMSG_WC_OTHER] = "other",
	NULL,
};

#define SETTING(id, name, type, min, max, help, choices) \
	[SETTING_##id] = {"fault_" name, \
			  RDMSG_OPTION_##type, \
			  offsetof(struct fault_options, settings[SETTING_##id]), \
			  "auto", \
			  min, \
			  max, \
			  help, \
			  choices}
#define NUMBER(id, name, type, min, max, help) SETTING(id, name, type, min, max, help, NULL)
#define CHOICE(id, name, choices, help) SETTING(id, name, CHOICE, 0, 0, help, choices)
#define WHEN(id, name, help) \
	[SETTING_COUNT + FAULT_##id] = {"fault_" #name, \
					RDMSG_OPTION_TEXT, \
					offsetof(struct fault_options, when[FAULT_##id]), \
					"auto", \
					0, \
					0, \
					help},

const struct rdmsg_option fault_option_rows[] = {
	[SETTING_PROFILE] = {"fault", RDMSG_OPTION_CHOICE,
			     offsetof(struct fault_options, settings[SETTING_PROFILE]), "none", 0,
			     0, "A profile, which decides the options that are left at auto",
			     profile_names},
	NUMBER(SEED, "seed", NUMBER, 0, UINT64_MAX - 1, "Decides every random choice; auto is 1"),
	CHOICE(POLICE, "police", policies, "What a trapped misuse of the device does; auto is log"),
	NUMBER(QP, "qp", NUMBER, 0, UINT32_MAX,
	       "Faults of a QP strike only the one of this number"),
	NUMBER(DELAY, "delay", TIME, 0, 3600 * RDMSG_SECOND,
	       "Late means from half of this to all of it; auto is 2ms"),
	NUMBER(OUTAGE, "outage", TIME, 0, 3600 * RDMSG_SECOND,
	       "How long a flapping port stays down; auto is 100ms"),
	CHOICE(STATUS, "status", statuses, "The status of a made-up error; auto is random"),
	NUMBER(MEMLOCK, "memlock", SIZE, 0, UINT64_C(1) << 50, "How much memory can be registered"),
	NUMBER(MTU, "mtu", SIZE, 0, UINT64_C(1) << 50,
	       "A longer send, write or read fails with retry exceeded, after fault_delay"),
	NUMBER(MAX_INLINE, "max_inline", SIZE, 0, 1 << 20, "Lowers the device's inline size"),
	NUMBER(MAX_SGE, "max_sge", NUMBER, 1, RDMSG_DEV_MAX_SGE, "Lowers the SGEs of a send"),
	NUMBER(MAX_CQE, "max_cqe", NUMBER, 1, UINT32_MAX, "Lowers the size of a CQ"),
	NUMBER(MAX_QP_WR, "max_qp_wr", NUMBER, 1, UINT32_MAX, "Lowers the depth of a QP's queues"),
	NUMBER(MAX_QPS, "max_qps", NUMBER, 1, UINT32_MAX, "Lowers the number of QPs"),
	NUMBER(MAX_SRQ_WR, "max_srq_wr", NUMBER, 0, UINT32_MAX,
	       "Lowers the depth of an SRQ; with 0 there is none"),
	CHOICE(NEEDS_LKEY, "needs_lkey", switches, "On: any device needs and checks local keys"),
	CHOICE(REUSE_QP_NUMS, "reuse_qp_nums", switches,
	       "On: a new QP gets the number of the one last destroyed"),
	CHOICE(LAST_WQE_EVENT, "last_wqe_event", switches,
	       "Whether the device promises and raises last-WQE events"),
	CHOICE(FLUSHES_RECEIVES, "flushes_receives", switches,
	       "Off: the device neither promises nor gives flushes of a QP's own receives"),
	FAULT_KINDS(WHEN)};

static bool
is_given(enum fault_setting setting, uint64_t value)
{
	return value !=
	       (fault_option_rows[setting].type == RDMSG_OPTION_CHOICE ? 0 : RDMSG_OPTION_AUTO);
}

#define KIND(id) (SETTING_COUNT + FAULT_##id)
static const bool applies_to_paths[RTE_DIM(fault_option_rows)] = {
	[SETTING_PROFILE] = true,  [SETTING_SEED] = true,
	[SETTING_POLICE] = true,   [SETTING_DELAY] = true,
	[SETTING_OUTAGE] = true,   [SETTING_MEMLOCK] = true,
	[KIND(SEND_DELAY)] = true, [KIND(RECV_DELAY)] = true,
	[KIND(CM_DROP)] = true,	   [KIND(CM_REPEAT)] = true,
	[KIND(CM_DELAY)] = true,   [KIND(CM_REORDER)] = true,
	[KIND(CM_INJECT)] = true,  [KIND(CM_VANISH)] = true,
	[KIND(SETUP)] = true,	   [KIND(DESTROY)] = true,
	[KIND(CUT)] = true,	   [KIND(BLACK_HOLE)] = true,
	[KIND(PORT_FLAP)] = true,  [KIND(ADDRESS_CHANGE)] = true,
	[KIND(REMOVAL)] = true,
};

/* The first such option that is given, or NULL. */
static const char *
find_queue_option(const struct fault_options *options)
{
	for (unsigned int i = 0; i < RTE_DIM(fault_option_rows); i++)
		if (!applies_to_paths[i] &&
		    (i < SETTING_COUNT ? is_given(i, options->settings[i])
				       : strcasecmp(options->when[i - SETTING_COUNT], "auto") != 0))
			return fault_option_rows[i].name;
	return NULL;
}

static int
refuse_queue_options(const struct fault_options *options, const char *driver)
{
	const char *name = find_queue_option(options);

	if (name == NULL)
		return 0;
	return rdmsg_fail(
		EINVAL,
		"Option '%s' needs queues, and %s has none: use it with a driver that has "
		"them, such as verbs or roce.",
		name, driver);
}

static int
read_options(struct fault_options *options, const char *text)
{
	static const struct rdmsg_option_table table = {fault_option_rows,
							RTE_DIM(fault_option_rows)};

	return rdmsg_table_parse(&table, "the fault driver", text, options);
}

static void
seed_triggers(struct fault_dev *dev, uint64_t seed)
{
	struct trigger source = {.random_state = seed};

	for (unsigned int kind = 0; kind < FAULT_KIND_COUNT; kind++)
		SHARED_SET(dev->triggers[kind].random_state, trigger_random(&source));
}

/* Takes the settings before the given one. */
static int
apply(struct fault_dev *dev, const struct fault_options *options, enum fault_setting end)
{
	for (unsigned int i = SETTING_SEED; i < end; i++)
		if (is_given(i, options->settings[i]))
			SHARED_SET(dev->settings[i], options->settings[i]);
	if (is_given(SETTING_SEED, options->settings[SETTING_SEED]))
		seed_triggers(dev, options->settings[SETTING_SEED]);
	for (unsigned int kind = 0; kind < FAULT_KIND_COUNT; kind++) {
		const char *name = fault_option_rows[SETTING_COUNT + kind].name;
		uint64_t rule;

		if (strcasecmp(options->when[kind], "auto") == 0 ||
		    (dev->base->queues == NULL && !applies_to_paths[SETTING_COUNT + kind]))
			continue;
		if (trigger_parse(name, options->when[kind], &rule) < 0)
			return -EINVAL;
		trigger_set(&dev->triggers[kind], rule);
	}
	return 0;
}

static int
apply_with_profile(struct fault_dev *dev, const struct fault_options *options,
		   enum fault_setting end)
{
	uint64_t index = options->settings[SETTING_PROFILE];
	struct fault_options profile;
	int rc = read_options(&profile, profile_options[index]);

	if (rc == 0 && dev->base->queues == NULL && find_queue_option(&profile) != NULL)
		RDMSG_LOG(fault_logtype, NOTICE,
			  "Only a part of fault=%s applies to %s: the rest needs a driver with "
			  "queues, such as verbs or roce.",
			  profile_names[index], dev->base->name);
	if (rc == 0)
		rc = apply(dev, &profile, end);
	return rc < 0 ? rc : apply(dev, options, end);
}

int
fault_check_options(const void *values)
{
	const struct fault_options *options = values;
	uint64_t rule;
	int rc = 0;

	for (unsigned int kind = 0; rc == 0 && kind < FAULT_KIND_COUNT; kind++)
		if (strcasecmp(options->when[kind], "auto") != 0)
			rc = trigger_parse(fault_option_rows[SETTING_COUNT + kind].name,
					   options->when[kind], &rule);
	return rc;
}

int
fault_check_inner(const void *values, const struct rdmsg_driver *inner)
{
	return inner->transport != NULL ? refuse_queue_options(values, inner->name) : 0;
}

int
fault_configure(struct fault_dev *dev, const struct fault_options *options)
{
	enum fault_setting end = dev->base->queues != NULL ? SETTING_COUNT : SETTING_FIXED;
	struct fault_options defaults;
	int rc = read_options(&defaults, DEFAULTS);

	for (unsigned int i = SETTING_MAX_INLINE; i <= SETTING_MAX_SRQ_WR; i++)
		dev->settings[i] = UINT32_MAX;
	if (rc == 0)
		rc = apply(dev, &defaults, end);
	return rc < 0 ? rc : apply_with_profile(dev, options, end);
}

int
fault_set(struct rdmsg_dev *dev, const char *text)
{
	struct fault_options options;
	int rc = read_options(&options, text);

	if (rc == 0 && dev->queues == NULL)
		rc = refuse_queue_options(&options, dev->name);
	for (unsigned int i = SETTING_FIXED; rc == 0 && i < SETTING_COUNT; i++)
		if (is_given(i, options.settings[i]))
			rc = rdmsg_fail(EINVAL,
					"Option '%s' cannot change: put it in the device string.",
					fault_option_rows[i].name);
	return rc < 0 ? rc : apply_with_profile(fault_dev_of(dev), &options, SETTING_FIXED);
}
