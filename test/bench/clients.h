// What the load generators share: MQTT clients of a broker on 127.0.0.1, on one event loop.
// A program that includes this defines on_packet().
#define _GNU_SOURCE
#include <arpa/inet.h>
#include <errno.h>
#include <fcntl.h>
#include <getopt.h>
#include <netinet/tcp.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <time.h>
#include <unistd.h>
#ifdef WITH_TLS
#include <openssl/ssl.h>
#endif

typedef struct { uint8_t *data; size_t len, cap; } Bytes;
// Begins every payload, so that a run also counts loss, duplicates and reordering.
typedef struct { uint32_t publisher, seq; uint64_t sent_ns; } Stamp;
// The first member of each program's own kind of client.
typedef struct {
  int fd, dirty, blocked, is_in_handshake;
  void *tls;
  Bytes in, out;
} Socket;
typedef struct { const char *id, *user, *password; int keeps_session; } Login;

static void on_packet(Socket *c, int first, const uint8_t *body, size_t len, uint64_t now);

#define SOCKETS_MAX 100000
#define MAX_LATENCY_US 1000000
static int epoll_fd, version = 4, dirty_count, awaited_acks;
static const char *pids = "";
static Socket *dirty[SOCKETS_MAX];
static uint64_t deliveries, latency_us[MAX_LATENCY_US + 1];

static void die(const char *why) { fprintf(stderr, "%s: %s\n", program_invocation_short_name, why); exit(2); }

static uint64_t read_clock(clockid_t clock) {
  struct timespec t;
  if (clock_gettime(clock, &t)) die("a process in --pids is gone");
  return t.tv_sec * 1000000000ull + t.tv_nsec;
}
static uint64_t now_ns(void) { return read_clock(CLOCK_MONOTONIC); }

#ifdef WITH_TLS
// The broker is our own, on loopback, so its certificate is not checked.
static void secure(Socket *c) {
  static SSL_CTX *context;
  if (!context) {
    context = SSL_CTX_new(TLS_client_method());
    SSL_CTX_set1_groups_list(context, "X25519");  // or a handshake's cost would vary with the system's preference
  }
  c->tls = SSL_new(context);
  SSL_set_mode(c->tls, SSL_MODE_ENABLE_PARTIAL_WRITE | SSL_MODE_ACCEPT_MOVING_WRITE_BUFFER);
  SSL_set_fd(c->tls, c->fd);
  SSL_set_connect_state(c->tls);
  c->is_in_handshake = 1;
}
static ssize_t as_syscall(Socket *c, int n) {
  if (n > 0) return n;
  int why = SSL_get_error(c->tls, n);
  errno = why == SSL_ERROR_WANT_READ || why == SSL_ERROR_WANT_WRITE ? EAGAIN : EPIPE;
  return -1;
}
static int is_ready(Socket *c) {
  if (!c->is_in_handshake) return 1;
  c->is_in_handshake = as_syscall(c, SSL_do_handshake(c->tls)) < 0;
  if (c->is_in_handshake && errno != EAGAIN) die("a TLS handshake failed");
  return !c->is_in_handshake;
}
static ssize_t send_to(Socket *c, void *p, size_t n) { return n ? as_syscall(c, SSL_write(c->tls, p, n)) : 0; }
static ssize_t recv_from(Socket *c, void *p, size_t n) { return as_syscall(c, SSL_read(c->tls, p, n)); }
#else
static void secure(Socket *c) { (void)c; }
static int is_ready(Socket *c) { (void)c; return 1; }
static ssize_t send_to(Socket *c, void *p, size_t n) { return send(c->fd, p, n, MSG_NOSIGNAL); }
static ssize_t recv_from(Socket *c, void *p, size_t n) { return recv(c->fd, p, n, 0); }
#endif

static uint8_t *reserve(Bytes *b, size_t n) {
  if (b->len + n > b->cap) b->data = realloc(b->data, b->cap = 2 * (b->len + n));
  return b->data + b->len;
}
static void put(Socket *c, const void *p, size_t n) {
  memcpy(reserve(&c->out, n), p, n);
  c->out.len += n;
  if (!c->dirty) { c->dirty = 1; dirty[dirty_count++] = c; }
}
static void put8(Socket *c, int v) { uint8_t b = v; put(c, &b, 1); }
static void put16(Socket *c, int v) { uint8_t b[] = {v >> 8, v}; put(c, b, 2); }
static void put_string(Socket *c, const char *s) { put16(c, strlen(s)); put(c, s, strlen(s)); }
static void put_header(Socket *c, int first, size_t remaining) {
  put8(c, first);
  do { put8(c, (remaining & 127) | (remaining > 127 ? 128 : 0)); remaining >>= 7; } while (remaining);
}
static void put_ack(Socket *c, int first, const uint8_t *id) { put_header(c, first, 2); put(c, id, 2); }

static void flush_dirty(void) {
  while (dirty_count) {
    Socket *c = dirty[--dirty_count];
    c->dirty = 0;
    if (!is_ready(c)) continue;
    ssize_t n = send_to(c, c->out.data, c->out.len);
    if (n < 0 && errno != EAGAIN) die("the broker closed a connection");
    if (n > 0) memmove(c->out.data, c->out.data + n, c->out.len -= n);
    if (c->blocked == (c->out.len > 0)) continue;
    c->blocked = c->out.len > 0;
    struct epoll_event e = {EPOLLIN | (c->blocked ? EPOLLOUT : 0), {.ptr = c}};
    epoll_ctl(epoll_fd, EPOLL_CTL_MOD, c->fd, &e);
  }
}

// The packet id is left out at QoS 0.
static void put_publish(Socket *c, int qos, int retain, int id, const char *topic, Stamp stamp, int size) {
  put_header(c, 0x30 | qos << 1 | retain, 2 + strlen(topic) + (qos ? 2 : 0) + (version == 5) + size);
  put_string(c, topic);
  if (qos) put16(c, id);
  if (version == 5) put8(c, 0);
  put(c, &stamp, sizeof stamp);
  memset(reserve(&c->out, size), 'x', size - sizeof stamp);
  c->out.len += size - sizeof stamp;
}

static void put_subscribe(Socket *c, int id, const char *filter, int qos) {
  put_header(c, 0x82, 5 + (version == 5) + strlen(filter));
  put16(c, id);
  if (version == 5) put8(c, 0);
  put_string(c, filter);
  put8(c, qos);
  awaited_acks++;
}

// Acknowledges a PUBLISH whose payload has `size` bytes, and returns its stamp.
static Stamp take_publish(Socket *c, int first, const uint8_t *body, size_t len, int qos, int size) {
  if ((first >> 1 & 3) != qos) die("a message arrived at another QoS than asked");
  if (qos) put_ack(c, qos == 1 ? 0x40 : 0x50, body + 2 + (body[0] << 8 | body[1]));
  if (len < (size_t)size) die("a payload arrived short");
  Stamp stamp;
  memcpy(&stamp, body + len - size, sizeof stamp);
  return stamp;
}

// Opens the socket and queues CONNECT.
static void open_socket(Socket *c, int port, Login login) {
  struct sockaddr_in to = {AF_INET, htons(port), {htonl(INADDR_LOOPBACK)}, {0}};
  int on = 1;
  c->fd = socket(AF_INET, SOCK_STREAM, 0);
  if (connect(c->fd, (void *)&to, sizeof to)) die(strerror(errno));
  setsockopt(c->fd, IPPROTO_TCP, TCP_NODELAY, &on, sizeof on);
  fcntl(c->fd, F_SETFL, O_NONBLOCK);
  secure(c);
  epoll_ctl(epoll_fd, EPOLL_CTL_ADD, c->fd, &(struct epoll_event){EPOLLIN, {.ptr = c}});
  int properties = version == 5 ? (login.keeps_session ? 6 : 1) : 0;
  int credentials = login.user ? 4 + strlen(login.user) + strlen(login.password) : 0;
  put_header(c, 0x10, 12 + properties + strlen(login.id) + credentials);
  put_string(c, "MQTT");
  put8(c, version);
  put8(c, (login.keeps_session ? 0 : 2) | (login.user ? 0xc0 : 0));
  put16(c, 600);
  if (properties) put(c, login.keeps_session ? "\5\x11\0\0\x0e\x10" : "\0", properties);  // Session Expiry 1 h
  put_string(c, login.id);
  if (login.user) put_string(c, login.user), put_string(c, login.password);
  awaited_acks++;
}

static void on_readable(Socket *c) {
  static uint8_t chunk[1 << 18];
  if (c->is_in_handshake) return put(c, "", 0);  // flush_dirty() takes the next step
  ssize_t n = recv_from(c, chunk, sizeof chunk);
  if (n == 0 || (n < 0 && errno != EAGAIN)) die("the broker closed a connection");
  if (n < 0) return;
  memcpy(reserve(&c->in, n), chunk, n);
  c->in.len += n;
  uint64_t now = now_ns();
  size_t at = 0;
  for (;;) {
    size_t p = at + 1, len = 0;
    int shift = 0, more = 1;
    for (; more && p < c->in.len; shift += 7, p++) {
      len |= (size_t)(c->in.data[p] & 127) << shift;
      more = c->in.data[p] & 128;
    }
    if (more || p + len > c->in.len) break;
    on_packet(c, c->in.data[at], c->in.data + p, len, now);
    at = p + len;
  }
  memmove(c->in.data, c->in.data + at, c->in.len -= at);
}

static void poll_once(void) {
  struct epoll_event events[256];
  flush_dirty();
  int n = epoll_wait(epoll_fd, events, 256, 10);
  for (int i = 0; i < n; i++) {
    Socket *c = events[i].data.ptr;
    if (!c) continue;  // a timer, which has only to wake us
    if (events[i].events & EPOLLOUT) put(c, "", 0);
    if (events[i].events & ~EPOLLOUT) on_readable(c);
  }
}
static void await_acks(int at_most) {
  for (uint64_t end = now_ns() + 30e9; awaited_acks > at_most; poll_once())
    if (now_ns() > end) die("no CONNACK or SUBACK in 30 s");
}

// CPU seconds and resident MiB, summed over the processes named by --pids.
static void broker_usage(double *cpu_s, double *rss_mib) {
  *cpu_s = *rss_mib = 0;
  char *list = strdup(pids), path[64];
  for (char *pid = strtok(list, ","); pid; pid = strtok(NULL, ",")) {
    sprintf(path, "/proc/%d/statm", atoi(pid));
    FILE *f = fopen(path, "r");
    clockid_t clock;
    double pages;
    if (!f || fscanf(f, "%*d %lf", &pages) != 1 || clock_getcpuclockid(atoi(pid), &clock))
      die("a process in --pids is gone");
    fclose(f);
    *cpu_s += read_clock(clock) / 1e9;
    *rss_mib += pages * sysconf(_SC_PAGESIZE) / 1048576;
  }
  free(list);
}

static void count_delivery(Stamp stamp, uint64_t now) {
  uint64_t us = (now - stamp.sent_ns) / 1000;
  latency_us[us > MAX_LATENCY_US ? MAX_LATENCY_US : us]++;
  deliveries++;
}

static int percentile_us(double p) {
  uint64_t seen = 0;
  int us = 0;
  while (us < MAX_LATENCY_US && (seen += latency_us[us]) < p * deliveries) us++;
  return us;
}
