/* SPDX-License-Identifier: BSD-3-Clause */
/* Opens and closes an engine. */
#include <inttypes.h>

#include <rte_eal.h>
#include <rte_errno.h>

#include "msg/control/control.h"
#include "msg/core/sized.h"
#include "msg/watch/registry.h"
#include "msg/worker/worker.h"

static int
prepare_process(void)
{
	static const struct rte_mbuf_dynfield field = {
		.name = "rdmsg_dynfield_conn",
		.size = sizeof(rdmsg_conn_t),
		.align = _Alignof(rdmsg_conn_t),
	};
	int offset;

	if (rte_lcore_count() == 0)
		return rdmsg_fail(EPERM,
				  "EAL has not started: call rte_eal_init() before rdmsg_open().");
	if (rte_eal_process_type() != RTE_PROC_PRIMARY)
		return rdmsg_fail(ENOTSUP,
				  "rdmsg does not run in a DPDK secondary process: start it as a "
				  "primary, with a --file-prefix of its own.");
	offset = rte_mbuf_dynfield_register(&field);
	if (offset < 0)
		return rdmsg_fail(
			ENOSPC,
			"The mbuf's dynamic fields have no room for the connection handle "
			"(%s): register fewer of them, or give EAL more memory.",
			rte_strerror(rte_errno));
	/* Written once, since other engines' workers may be reading it. */
	if (rdmsg_conn_dynfield_offset != offset)
		rdmsg_conn_dynfield_offset = offset;
	return 0;
}

static int
import_env(const struct rdmsg_env *theirs, struct rdmsg_dev_env *dev_env, bool *manual)
{
	struct rdmsg_env env;
	int rc = SIZED_IMPORT(rdmsg_env, &env, theirs);

	if (rc < 0)
		return rc;
	if ((env.flags & ~RDMSG_ENV_MANUAL_CONTROL) != 0)
		return rdmsg_fail(EINVAL,
				  "The flags %#x of rdmsg_env are unknown: use RDMSG_ENV_ ones.",
				  env.flags);
	*manual = env.flags & RDMSG_ENV_MANUAL_CONTROL;
	*dev_env = rdmsg_dev_env_real();
	if (env.now_ns != NULL) {
		dev_env->now_ns = env.now_ns;
		dev_env->arg = env.arg;
	}
	if (env.random != NULL && env.now_ns == NULL)
		return rdmsg_fail(EINVAL,
				  "rdmsg_env has randomness but no clock: give now_ns too.");
	if (env.random != NULL)
		dev_env->random = env.random;
	return 0;
}

/* A counter that several devices have is their sum. */
static int
merge_counters(struct rdmsg *engine, struct device *device)
{
	const struct rdmsg_dev *dev = &device->facts;
	void *longer =
		reallocarray(engine->counters, engine->counter_count + dev->counter_count + 1,
			     sizeof(*engine->counters));

	if (longer != NULL)
		engine->counters = longer;
	device->counter_indexes = calloc(dev->counter_count + 1, sizeof(*device->counter_indexes));
	if (longer == NULL || device->counter_indexes == NULL)
		return rdmsg_fail(ENOMEM, "There is no memory for an engine: free some.");
	for (unsigned int i = 0; i < dev->counter_count; i++) {
		unsigned int at = 0;

		engine->counters[engine->counter_count] = dev->counters[i];
		while (strcmp(engine->counters[at].name, dev->counters[i].name) != 0)
			at++;
		engine->counter_count += at == engine->counter_count;
		device->counter_indexes[i] = at;
	}
	return 0;
}

static int
add_device(struct rdmsg *engine, const struct rdmsg_spec *spec, bool is_optional)
{
	unsigned int index = engine->device_count;
	struct device *device = &engine->devices[index];
	int rc;

	*device = (struct device){spec, .rank = rdmsg_spec_driver(spec)->rank,
				  .is_optional = is_optional};
	rc = device_open(engine, index);
	if (rc != 0)
		return rc;
	engine->device_count++;
	engine->regions.expendable |= (uint32_t)is_optional << index;
	if (device->rank == RDMSG_RANK_MEMORY)
		engine->parse_name = device->facts.ops->address_parse;
	return merge_counters(engine, device);
}

static int
open_devices(struct rdmsg *engine)
{
	const struct rdmsg_spec_list *list = &engine->device_specs;
	int rc = rdmsg_spec_list_expand(&engine->device_specs, &engine->specs);

	if (list->count > 1)
		engine->env.siblings = engine->regions.devs;
	for (unsigned int i = 0; rc == 0 && i < list->count; i++) {
		bool is_optional = list->optional & RTE_BIT32(i);
		unsigned int before = engine->device_count;

		rc = add_device(engine, &list->specs[i], is_optional);
		/* A device that was only found is left out, unless its options are at fault. */
		if (rc != 0 && rc != -EINVAL && is_optional && engine->device_count == before &&
		    (before > 0 || i + 1 < list->count)) {
			MSG_LOG(WARNING, "Going on without an RDMA device. %s", rdmsg_error_text());
			rc = 0;
		}
	}
	return rc;
}

static int
engine_start(struct rdmsg *engine, const char *spec, const struct rdmsg_env *env)
{
	bool manual;
	int rc;

	rc = options_parse(&engine->specs, &engine->options, spec);
	if (rc == 0)
		rc = prepare_process();
	if (rc == 0)
		rc = import_env(env, &engine->env, &manual);
	if (rc == 0 && options_have_key(&engine->options))
		rc = tls_context_open(engine->options.psk_file, &engine->env.tls);
	if (rc == 0)
		rc = region_table_init(&engine->regions, engine->options.max_regions);
	if (rc != 0)
		return rc;
	engine->env.timeout_ns = engine->options.timeout_ns;
	engine->env.send_depth = engine->options.send_queue;
	engine->env.encrypts = options_encrypt(&engine->options);
	rc = open_devices(engine);
	if (rc != 0)
		return rc;
	engine->incarnation = engine_random(engine) % WIRE_INCARNATION_MASK + 1;
	rc = control_create(engine, manual, &engine->control);
	return rc < 0 ? rc : registry_add_engine(engine);
}

/* Returns the Tx buffers that are still counted as in flight. */
static int64_t
engine_free(struct rdmsg *engine)
{
	int64_t in_flight;

	registry_remove_engine(engine);
	if (engine->control != NULL)
		control_destroy(engine->control);
	pool_unregister_all(engine);
	region_table_clear(&engine->regions);
	FOR_EACH_DEVICE(d, engine) {
		struct rdmsg_dev *dev = engine->regions.devs[d];

		engine->regions.devs[d] = NULL;
		if (dev != NULL)
			dev->ops->close(dev);
		free(engine->devices[d].counter_indexes);
	}
	/* Only now is it certain that the devices touch nothing. */
	while (!list_is_empty(&engine->quarantine))
		worker_free(LIST_FRONT(&engine->quarantine, struct rdmsg_worker, engine_link));
	in_flight = rdmsg_tx_in_flight(engine);
	/* With a quarantine, rdmsg_close() cannot refuse wrapped buffers, which unpin later. */
	if (region_table_pins(&engine->regions) == engine->stuck_pins)
		region_table_free(&engine->regions);
	rdmsg_spec_list_free(&engine->device_specs);
	rdmsg_spec_list_free(&engine->specs);
	tls_context_close(engine->env.tls);
	free(engine->counters);
	free(engine);
	return in_flight;
}

struct rdmsg *
rdmsg_open_env(const char *spec, const struct rdmsg_env *env)
{
	struct rdmsg *engine = aligned_alloc(RTE_CACHE_LINE_SIZE, sizeof(*engine));
	int rc;

	if (engine == NULL) {
		rdmsg_error_set(ENOMEM, "There is no memory for an engine: free some.");
		return NULL;
	}
	memset(engine, 0, sizeof(*engine));
	pthread_mutex_init(&engine->devices_lock, NULL);
	list_init(&engine->workers);
	list_init(&engine->quarantine);
	rc = engine_start(engine, spec, env);
	if (rc < 0) {
		engine_free(engine);
		rte_errno = -rc;
		return NULL;
	}
	return engine;
}

struct rdmsg *
rdmsg_open(const char *spec)
{
	return rdmsg_open_env(spec, NULL);
}

int
rdmsg_close(struct rdmsg *engine)
{
	int64_t in_flight;

	if (engine == NULL)
		return 0;
	if (!list_is_empty(&engine->workers))
		return rdmsg_fail(EBUSY,
				  "The engine still has workers: destroy them before closing it.");
	/* What a failed device has pinned cannot be waited for. */
	if (list_is_empty(&engine->quarantine) &&
	    region_table_pins(&engine->regions) > engine->stuck_pins)
		return rdmsg_fail(EBUSY, "The engine's memory is still wrapped in mbufs: free "
					 "those before closing it.");
	in_flight = engine_free(engine);
	if (in_flight != 0)
		return rdmsg_fail(EIO,
				  "The engine closed with %" PRId64
				  " Tx buffers counted as in flight: "
				  "please report this bug in rdmsg.",
				  in_flight);
	return 0;
}

int
rdmsg_control_step(struct rdmsg *engine)
{
	if (!control_is_manual(engine->control))
		return rdmsg_fail(EINVAL, "The engine has a control thread: open it with "
					  "RDMSG_ENV_MANUAL_CONTROL to step it yourself.");
	return control_step(engine->control);
}

const char *
rdmsg_driver(const struct rdmsg *engine)
{
	return engine->specs.name;
}

uint64_t
rdmsg_incarnation(const struct rdmsg *engine)
{
	return engine->incarnation;
}

int64_t
rdmsg_tx_in_flight(const struct rdmsg *engine)
{
	return __atomic_load_n(&engine->tx_in_flight, __ATOMIC_RELAXED);
}
