/* SPDX-License-Identifier: BSD-3-Clause */
/* Starts EAL, and explains it when that fails. */
#include <errno.h>
#include <getopt.h>
#include <inttypes.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

#include <rte_eal.h>
#include <rte_errno.h>
#include <rte_lcore.h>
#include <rte_malloc.h>

#include "common/eal.h"
#include "common/eal_folder.h"
#include "common/eal_options.h"
#include "common/process.h"
#include "common/quota.h"
#include "util/mbufs.h"

#define MAX_EAL_OPTIONS 256
/* Room for every CPU's number and a comma. */
#define LCORES_OPTION_SIZE (32 + 5 * CPU_SETSIZE)

#define MAX_DEFAULTS 16
/* For the frames of the port that --dev runs on, and of the driver. */
#define PORT_HEAP_MIB 1024
#define PORT_HEAP_MIB_PER_LCORE 64
#define LEAST_HEAP_MIB 4
/* EAL's for interrupts and telemetry, the engine's, and two of the app's own. */
#define OTHER_THREADS 6
/* For EAL, a device and a connection. */
#define LEAST_DESCRIPTORS 32

struct command {
	const char *words[MAX_DEFAULTS + MAX_EAL_OPTIONS + 1];
	int count;
	unsigned int topics; /* of the user's options */
	bool probes_pci;
	bool unshared; /* no secondary process can attach */
	char lcores[LCORES_OPTION_SIZE];
	char memory[32];
};

static bool is_starting, owns_memory, owns_lcores, keeps_memory;

/* Without hugepages. */
static struct {
	uint64_t for_pools; /* bytes, unless the user sized it */
	struct app_room resident; /* what a cgroup left before EAL started */
	char remedy[sizeof(((struct app_room *)0)->remedy)]; /* if a limit has bound it */
} heap;

static int
fail_secondary(void)
{
	return rdmsg_fail(ENOTSUP,
			  "A secondary process cannot run an engine: drop --proc-type, and "
			  "give each process its own --file-prefix.");
}

static int
fail_options(void)
{
	return app_fail_usage(
		"EAL refused its options: correct the one that it names above, or give none.");
}

/* Since 25.11, EAL's parser ends the process itself, with a status of -EINVAL. */
static void
explain_exit(int status, void *arg __rte_unused)
{
	if (!is_starting || status != -EINVAL)
		return;
	app_eal_folder_release();
	_exit(app_exit_status(fail_options()));
}

static int
explain_failure(const struct app_args *args, const struct command *command, int error)
{
	bool lacks_memory = error == EACCES || error == ENOMEM;
	struct app_room room =
		app_quota_room(APP_MEMORY_ADDRESSES | APP_MEMORY_PRIVATE | APP_MEMORY_FILE);

	if (error == EINVAL && args->eal_count > 0)
		return fail_options();
	if (room.bytes != UINT64_MAX && (lacks_memory || !owns_memory))
		return rdmsg_fail(EIO, "EAL found too little memory: %s%s.", room.remedy,
				  owns_memory ? ", or see its messages above" : "");
	if (!owns_memory)
		return rdmsg_fail(EIO, "EAL did not start (%s): mend what it names above.",
				  rte_strerror(error));
	if (lacks_memory && command->probes_pci)
		return rdmsg_fail(
			error, "A PCI port needs hugepages, and EAL found too few that this user "
			       "may take: reserve more with dpdk-hugepages.py, or use a virtual "
			       "port, as in --vdev net_af_packet0,iface=NAME.");
	if (lacks_memory)
		return rdmsg_fail(error,
				  "EAL found too few hugepages that this user may take: reserve "
				  "more with dpdk-hugepages.py, ask for less with -m, or add "
				  "--no-huge.");
	return rdmsg_fail(EIO,
			  "EAL did not start (%s): mend what it names above, or give no EAL "
			  "options.",
			  rte_strerror(error));
}

/* Returns 0 or an errno. EAL prints some things on standard output, which is for data alone. */
static int
init_eal(const char **words, int count, FILE *log)
{
	int output = dup(STDOUT_FILENO);
	int error = 0;

	dup2(STDERR_FILENO, STDOUT_FILENO);
	rte_openlog_stream(log);
	optind = 1;
	on_exit(explain_exit, NULL);
	is_starting = true;
	if (rte_eal_init(count, (char **)words) < 0)
		error = rte_errno != 0 ? rte_errno : EIO;
	is_starting = false;
	rte_openlog_stream(stderr);
	fflush(stdout);
	if (output >= 0) {
		dup2(output, STDOUT_FILENO);
		close(output);
	}
	return error;
}

/* Drops complaints that no other process can attach to EAL or its heap, which is as intended. */
static ssize_t
filter_log(void *cookie __rte_unused, const char *line, size_t length)
{
	static const char *const complaints[] = {
		"/dev/null/",	       "runtime directory",   "mp action callback",
		"No legacy callbacks", "Cannot resize memfd", "anonymous map",
	};

	for (unsigned int i = 0; i < RTE_DIM(complaints); i++)
		if (memmem(line, length, complaints[i], strlen(complaints[i])) != NULL)
			return (ssize_t)length;
	fwrite(line, 1, length, stderr);
	return (ssize_t)length;
}

/* EAL flushes each line, so none is lost if it ends the process. */
static int
init_eal_unshared(struct command *command)
{
	FILE *log = fopencookie(NULL, "w", (cookie_io_functions_t){.write = filter_log});
	int error;

	if (log == NULL)
		return ENOMEM;
	error = init_eal(command->words, command->count, log);
	fclose(log);
	return error;
}

/* Every lcore may run on every allowed CPU, until app_lcores_run() pins it. */
static void
format_lcores(unsigned int max_lcores, char text[LCORES_OPTION_SIZE])
{
	cpu_set_t allowed;
	int used;

	CPU_ZERO(&allowed);
	sched_getaffinity(0, sizeof(allowed), &allowed);
	used = sprintf(text, "--lcores=(0-%d)@(",
		       RTE_MIN(CPU_COUNT(&allowed), (int)max_lcores) - 1);
	for (int cpu = 0; cpu < CPU_SETSIZE; cpu++)
		if (CPU_ISSET(cpu, &allowed))
			used += sprintf(text + used, "%d,", cpu);
	text[used - 1] = ')';
}

static void
add(struct command *command, const char *word)
{
	command->words[command->count++] = word;
}

/* Since 25.11, EAL refuses a flag that comes twice. */
static void
add_flag(struct command *command, const char *flag, enum app_eal_topic topic)
{
	if (!(command->topics & topic))
		add(command, flag);
}

static void
default_devices(struct command *command, const struct app_args *args, bool uses_ports)
{
	unsigned int topics = command->topics;
	bool lacks_port = uses_ports && !(topics & (APP_EAL_PCI | APP_EAL_VDEV));

	/* An app that talks only to itself sends no frame, so any port will do. */
	if (lacks_port && args->role == APP_ROLE_NONE) {
		add(command, "--vdev=net_null0,no-rx=1");
		lacks_port = false;
	}
	command->probes_pci = (lacks_port || (topics & APP_EAL_PCI)) && !(topics & APP_EAL_NO_PCI);
	if (!command->probes_pci)
		add_flag(command, "--no-pci", APP_EAL_NO_PCI);
}

static void
default_telemetry(struct command *command)
{
	const char *prefix = command->topics & APP_EAL_NO_TELEMETRY ? NULL : app_eal_folder_claim();

	if (prefix != NULL) {
		add(command, "--file-prefix");
		add(command, prefix);
		return;
	}
	add_flag(command, "--no-telemetry", APP_EAL_NO_TELEMETRY);
	/* EAL would leave an empty folder behind. Unable to make one, it complains and goes on. */
	setenv("RUNTIME_DIRECTORY", "/dev/null", 1);
}

uint64_t
app_memory_allowance(void)
{
	return (uint64_t)sysconf(_SC_PHYS_PAGES) / 2 * getpagesize();
}

static void
bind_heap(uint64_t *mib, const struct app_room *room, unsigned int percent)
{
	uint64_t most = room->bytes / 100 * percent / APP_MIB;

	if (most < *mib) {
		*mib = most;
		memcpy(heap.remedy, room->remedy, sizeof(heap.remedy));
	}
}

/* The heap cannot grow, so what would pass a limit fails to be allocated, and can be explained. */
static int
size_heap(struct command *command, const struct app_args *args, const struct app_eal_needs *needs)
{
	unsigned int topics = command->topics;
	uint64_t lcores = args->role == APP_ROLE_LISTEN ? 0 : needs->max_lcores;
	uint64_t port_mib = args->uses_port ? PORT_HEAP_MIB + lcores * PORT_HEAP_MIB_PER_LCORE : 0;
	uint64_t mib = RTE_MIN(needs->heap_mib + port_mib, app_memory_allowance() / APP_MIB);
	struct app_room file = app_quota_room(APP_MEMORY_FILE);
	/* Past ulimit -f, EAL maps private memory in place of its memfd. */
	bool is_private = file.bytes / APP_MIB < mib && !(topics & APP_EAL_VIRTIO_USER);
	struct app_room addresses =
		app_quota_room(APP_MEMORY_ADDRESSES | (is_private ? APP_MEMORY_PRIVATE : 0));

	/* The rest is for EAL's table of pages, and for the drivers that it has yet to load. */
	bind_heap(&mib, &heap.resident, 85);
	bind_heap(&mib, &addresses, needs->ports ? 75 : 25);
	/* Its peer can map only the memfd. */
	if (topics & APP_EAL_VIRTIO_USER)
		bind_heap(&mib, &file, 100);
	if (mib < LEAST_HEAP_MIB)
		return rdmsg_fail(ENOMEM, "There is too little memory to start: %s.", heap.remedy);
	snprintf(command->memory, sizeof(command->memory), "-m%" PRIu64, mib);
	add(command, command->memory);
	/* roce copies into frames of its own, so pools that would crowd those out can be mapped. */
	heap.for_pools = needs->ports ? UINT64_MAX : args->uses_port ? mib * APP_MIB / 4 : 0;
	return 0;
}

static int
default_memory(struct command *command, const struct app_args *args,
	       const struct app_eal_needs *needs)
{
	unsigned int topics = command->topics;
	bool described = topics & (APP_EAL_MEMORY_SIZE | APP_EAL_HUGEPAGES);
	bool hugepages = (described || command->probes_pci) && !(topics & APP_EAL_NO_HUGEPAGES);

	owns_memory = hugepages || (topics & APP_EAL_MEMORY_SIZE);
	command->unshared = !(hugepages && described) && !(topics & APP_EAL_RUNTIME_FILES);
	if (command->unshared) {
		if (hugepages)
			add(command, "--in-memory");
		else
			add_flag(command, "--no-shconf", APP_EAL_NO_SHCONF);
		default_telemetry(command);
	}
	heap.resident = app_quota_room(hugepages ? 0 : APP_MEMORY_RESIDENT);
	if (hugepages)
		return 0;
	add_flag(command, "--no-huge", APP_EAL_NO_HUGEPAGES);
	add_flag(command, "--iova-mode=va", APP_EAL_IOVA);
	return owns_memory ? 0 : size_heap(command, args, needs);
}

/* Over these EAL would abort, or fail with no cause. */
static int
check_limits(const struct app_args *args, unsigned int max_lcores)
{
	static rte_cpuset_t cpus[RTE_MAX_LCORE];
	unsigned int lcores = app_eal_lcores(args, cpus);
	cpu_set_t allowed;
	int rc = 0;

	if (app_ulimit(RLIMIT_NOFILE) < LEAST_DESCRIPTORS)
		return rdmsg_fail(EMFILE, "There are too few descriptors: raise ulimit -n to %d.",
				  LEAST_DESCRIPTORS);
	for (unsigned int i = 0; rc == 0 && i < RTE_MAX_LCORE; i++)
		if (CPU_COUNT(&cpus[i]) > 0)
			rc = app_quota_check_cpus(i, &cpus[i]);
	if (lcores == 0 && sched_getaffinity(0, sizeof(allowed), &allowed) == 0)
		lcores = RTE_MIN((unsigned int)CPU_COUNT(&allowed), max_lcores);
	return rc < 0 ? rc : app_quota_check_threads(lcores + OTHER_THREADS - 1);
}

static int
check_heap(unsigned int topics)
{
	struct app_room file = app_quota_room(APP_MEMORY_FILE);

	if (!(topics & APP_EAL_VIRTIO_USER) || rte_eal_has_hugepages() ||
	    rte_eal_get_physmem_size() <= file.bytes)
		return 0;
	return rdmsg_fail(EFBIG,
			  "A virtio port's peer maps EAL's memory as a file, which cannot be so "
			  "large: %s, or lower -m.",
			  file.remedy);
}

static bool
is_mempool_driver(const char *name)
{
	for (uint32_t i = 0; i < rte_mempool_ops_table.num_ops; i++)
		if (strcmp(rte_mempool_get_ops((int)i)->name, name) == 0)
			return true;
	return false;
}

/* Several threads use each of an app's pools. A NIC's own driver allows that, and must stay. */
static int
settle_mempool_driver(void)
{
	const char *asked = rte_mbuf_best_mempool_ops(), *of_nic = rte_mbuf_platform_mempool_ops();
	const char *used = of_nic != NULL ? of_nic : rdmsg_thread_safe_ops();

	if (!is_mempool_driver(asked))
		return app_fail_usage("There is no mempool driver '%s': correct "
				      "--mbuf-pool-ops-name, or leave it out.",
				      asked);
	if (rdmsg_ops_are_thread_safe(asked) || strcmp(asked, used) == 0)
		return 0;
	app_say("using the mempool driver %s, since any thread must be able to use a pool, and %s "
		"does not allow that",
		used, asked);
	if (rte_mbuf_set_user_mempool_ops(used) < 0)
		return rdmsg_fail(ENOMEM, "There is too little memory to start: %s.",
				  app_eal_memory_remedy());
	return 0;
}

int
app_eal_start(const struct app_args *args, const struct app_eal_needs *needs)
{
	unsigned int topics = app_eal_topics(args);
	struct command command = {
		.words = {args->program, "--log-level=lib.*:warning"},
		.count = 2,
		.topics = topics,
	};
	bool uses_ports = args->uses_port || needs->ports;
	int error, rc;

	if (args->eal_count > MAX_EAL_OPTIONS)
		return app_fail_usage("There are too many EAL options: give up to %d words.",
				      MAX_EAL_OPTIONS);
	/* Without a primary, EAL would fail with an error that does not say so. */
	if (topics & APP_EAL_SECONDARY)
		return fail_secondary();
	if (needs->says_paths)
		add(&command, "--log-level=rdmsg.path:warning");
	default_devices(&command, args, uses_ports);
	rc = check_limits(args, needs->max_lcores);
	if (rc == 0)
		rc = default_memory(&command, args, needs);
	if (rc < 0)
		return rc;
	owns_lcores = topics & APP_EAL_LCORES;
	if (!owns_lcores) {
		format_lcores(needs->max_lcores, command.lcores);
		add(&command, command.lcores);
	}
	for (int i = 0; i < args->eal_count; i++)
		add(&command, args->eal_options[i]);

	error = command.unshared ? init_eal_unshared(&command)
				 : init_eal(command.words, command.count, stderr);
	if (error != 0)
		return explain_failure(args, &command, error);
	rc = rte_eal_process_type() == RTE_PROC_PRIMARY ? check_heap(topics) : fail_secondary();
	if (rc == 0)
		rc = settle_mempool_driver();
	if (rc < 0)
		app_eal_stop();
	return rc;
}

void
app_eal_stop(void)
{
	app_eal_folder_release();
	/* Or EAL would close it. */
	rte_openlog_stream(NULL);
	if (!keeps_memory)
		rte_eal_cleanup();
}

void
app_eal_keep_memory(void)
{
	keeps_memory = true;
}

bool
app_eal_owns_memory(void)
{
	return owns_memory;
}

bool
app_eal_holds_pools(uint64_t bytes)
{
	return bytes < heap.for_pools;
}

uint64_t
app_eal_heap_in_use(void)
{
	struct rte_malloc_socket_stats stats;
	uint64_t bytes = 0;

	for (unsigned int i = 0; i < rte_socket_count(); i++)
		if (rte_malloc_get_socket_stats(rte_socket_id_by_idx(i), &stats) == 0)
			bytes += stats.heap_allocsz_bytes;
	return bytes;
}

bool
app_eal_heap_may_grow(uint64_t bytes)
{
	if (app_eal_heap_in_use() + bytes <= heap.resident.bytes)
		return true;
	memcpy(heap.remedy, heap.resident.remedy, sizeof(heap.remedy));
	return false;
}

bool
app_eal_owns_lcores(void)
{
	return owns_lcores;
}

const char *
app_eal_memory_remedy(void)
{
	if (heap.remedy[0] != '\0')
		return heap.remedy;
	if (!owns_memory)
		return "give EAL options with enough memory";
	return rte_eal_has_hugepages() ? "reserve more hugepages" : "raise EAL's -m";
}
