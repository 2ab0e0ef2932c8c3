/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Learns from the kernel which of this host's addresses have lost their link, as a NIC would say
 * that its port is down. A socket itself would only fall silent.
 */
#include <ifaddrs.h>
#include <linux/if.h>
#include <linux/rtnetlink.h>
#include <sys/epoll.h>
#include <sys/timerfd.h>
#include <unistd.h>

#include "tcp.h"

#define RETRY_NS (100 * RDMSG_MILLISECOND)

/* Not IFF_RUNNING, which may be set as much as a second after the link carries traffic. */
static bool
is_live(const struct ifaddrs *at)
{
	return at->ifa_addr != NULL &&
	       (at->ifa_flags & (IFF_LOWER_UP | IFF_DORMANT)) == IFF_LOWER_UP &&
	       (at->ifa_addr->sa_family == AF_INET || at->ifa_addr->sa_family == AF_INET6);
}

static bool
has_live(const struct ifaddrs *list, const struct sockaddr *address)
{
	size_t size = address->sa_family == AF_INET ? sizeof(struct sockaddr_in)
						    : sizeof(struct sockaddr_in6);

	for (; list != NULL; list = list->ifa_next)
		if (is_live(list) && list->ifa_addr->sa_family == address->sa_family &&
		    memcmp(list->ifa_addr, address, size) == 0)
			return true;
	return false;
}

void
tcp_links_close(struct tcp_links *links)
{
	if (links->fd >= 0)
		close(links->fd);
	if (links->retry_fd >= 0)
		close(links->retry_fd);
	freeifaddrs(links->before);
	freeifaddrs(links->now);
	*links = (struct tcp_links){.fd = -1, .retry_fd = -1};
}

static void
log_failure(int error)
{
	RDMSG_LOG(tcp_log_type, NOTICE,
		  "Cannot read this host's links (%s), so tcp will notice a lost one only by a "
		  "timeout: check 'ulimit -n', and that a sandbox allows netlink sockets.",
		  strerror(error));
}

/* A sandbox may forbid netlink, and the device works without it. */
void
tcp_links_open(struct tcp_links *links, int epoll_fd)
{
	const struct sockaddr_nl groups = {
		.nl_family = AF_NETLINK,
		.nl_groups = RTMGRP_LINK | RTMGRP_IPV4_IFADDR | RTMGRP_IPV6_IFADDR,
	};
	struct epoll_event readable = {EPOLLIN};

	links->retry_fd = timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC);
	if (links->retry_fd >= 0)
		links->fd =
			socket(AF_NETLINK, SOCK_RAW | SOCK_NONBLOCK | SOCK_CLOEXEC, NETLINK_ROUTE);
	if (links->fd < 0 ||
	    bind(links->fd, (const struct sockaddr *)&groups, sizeof(groups)) < 0 ||
	    getifaddrs(&links->now) < 0 ||
	    epoll_ctl(epoll_fd, EPOLL_CTL_ADD, links->fd, &readable) < 0 ||
	    epoll_ctl(epoll_fd, EPOLL_CTL_ADD, links->retry_fd, &readable) < 0) {
		log_failure(errno);
		tcp_links_close(links);
	}
}

/*
 * What the kernel says does not matter, nor whether some of it was lost: the list is read anew.
 * If that fails, `now` stays NULL and the next call tries again, which the timer makes sure of.
 */
static void
look_again(struct tcp_links *links)
{
	struct ifaddrs *latest;
	bool has_news = false;

	while (recv(links->fd, &(char){0}, 1, 0) >= 0 || errno == ENOBUFS)
		has_news = true;
	if (has_news && links->now != NULL) {
		freeifaddrs(links->before);
		links->before = links->now;
		links->now = NULL;
	}
	if (links->now != NULL)
		return;
	if (getifaddrs(&latest) == 0) {
		links->now = latest;
		links->next = links->before;
	} else if (!links->has_failed) {
		log_failure(errno);
	}
	links->has_failed = links->now == NULL;
	timerfd_settime(links->retry_fd, 0,
			&(struct itimerspec){.it_value.tv_nsec = links->has_failed ? RETRY_NS : 0},
			NULL);
}

bool
tcp_links_next_event(struct tcp_links *links, struct rdmsg_dev_event *event)
{
	if (links->next == NULL && links->fd >= 0)
		look_again(links);
	while (links->next != NULL) {
		const struct ifaddrs *at = links->next;

		links->next = at->ifa_next;
		if (is_live(at) && !has_live(links->now, at->ifa_addr)) {
			*event = (struct rdmsg_dev_event){.type = RDMSG_DEV_ADDRESS_CHANGE};
			rdmsg_ip_format(at->ifa_addr, event->local);
			return true;
		}
	}
	return false;
}
