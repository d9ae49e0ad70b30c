// mixed-fleet: persistent devices over TLS, at a fixed rate and all at QoS 1. Each reports, retains a
// state, takes commands and now and then reconnects. A share group takes the reports and the states.
//
// Usage: mixed-fleet PORT PIDS DEVICES SECONDS VERSION. Prints one line of JSON.
#include "clients.h"
#include <signal.h>
#include <sys/timerfd.h>

#define WORKERS 4
#define PAYLOAD_BYTES 200
#define WARM_UP_S 20  // until every topic has been used

typedef struct {
  Socket socket;
  int index, last_id, unacked, has_connected, is_connecting;
  uint32_t commands_sent, commands_arrived;
} Client;

// The devices take turns, evenly spaced, so no two messages are sent at once.
typedef struct { double every_s; void (*act)(Client *device); uint64_t done; } Chore;

static Client *clients, *controller;
static int port, devices, measuring;
static uint64_t sent, arrived, disordered, reconnects;
static Bytes reported;  // for each message to the group, whether it has arrived

static void publish(Client *from, Client *device, const char *last_levels, int retain, uint32_t seq) {
  char topic[64];
  sprintf(topic, "fleet/device%d/%s", device->index, last_levels);
  from->last_id = from->last_id % 65535 + 1;
  put_publish(&from->socket, 1, retain, from->last_id, topic, (Stamp){device->index, seq, now_ns()}, PAYLOAD_BYTES);
  from->unacked++;
  sent++;
}

static uint32_t next_report(void) {
  *reserve(&reported, 1) = 0;
  return reported.len++;
}
static void report(Client *device) { publish(device, device, "up/report", 0, next_report()); }
static void retain_state(Client *device) { publish(device, device, "up/state", 1, next_report()); }
static void command(Client *device) { publish(controller, device, "command", 0, device->commands_sent++); }

static void open_client(Client *c) {
  char id[32];
  sprintf(id, "fleet%d", c->index);
  c->is_connecting = 1;
  open_socket(&c->socket, port, (Login){id, .keeps_session = 1});
}

// With a full handshake. A device that awaits an answer leaves it to the next.
static void reconnect(Client *device) {
  for (int tries = 0; device->unacked || device->is_connecting; device = &clients[(device->index + 1) % devices])
    if (++tries > devices) return;
  put_header(&device->socket, 0xe0, 0);
  flush_dirty();
  SSL_shutdown(device->socket.tls);
  SSL_free(device->socket.tls);
  close(device->socket.fd);
  device->socket.in.len = 0;
  open_client(device);
  reconnects += measuring;
}

static Chore chores[] = {{2, report, 0}, {20, retain_state, 0}, {20, command, 0}, {500, reconnect, 0}};
enum { CHORES = sizeof chores / sizeof *chores };

// QoS 1 may repeat a message, which counts once.
static void on_publish(Client *c, Stamp stamp, uint64_t now) {
  if (c->index < devices) {
    if (stamp.publisher != (uint32_t)c->index) die("a command reached the wrong device");
    if (stamp.seq < c->commands_arrived) return;
    disordered += stamp.seq > c->commands_arrived;
    c->commands_arrived = stamp.seq + 1;
  } else {
    if (stamp.seq >= reported.len) die("a payload arrived damaged");
    if (reported.data[stamp.seq]) return;
    reported.data[stamp.seq] = 1;
  }
  arrived++;
  if (measuring) count_delivery(stamp, now);
}

static void on_packet(Socket *socket, int first, const uint8_t *body, size_t len, uint64_t now) {
  Client *c = (Client *)socket;
  switch (first >> 4) {
    case 2:
      if (body[1]) die("CONNECT was refused");
      if (body[0] != c->has_connected) die("Session Present is wrong");
      c->has_connected = 1, c->is_connecting = 0, awaited_acks--; break;
    case 3: on_publish(c, take_publish(socket, first, body, len, 1, PAYLOAD_BYTES), now); break;
    case 4: if (len > 2 && body[2] >= 0x80) die("a PUBLISH was refused"); c->unacked--; break;
    case 9: if (body[len - 1] != 1) die("SUBSCRIBE was refused"); awaited_acks--; break;
    case 14: die("the broker sent DISCONNECT");
  }
}

// Each chore begins at another device, and at another moment between two reports.
static uint64_t due_ns(int at) { return (chores[at].done * chores[at].every_s + 2.0 * at / CHORES) * 1e9 / devices; }

static void run_until(int timer, uint64_t start, double s) {
  for (uint64_t now; (now = now_ns() - start) < s * 1e9; poll_once()) {
    uint64_t next = UINT64_MAX;
    for (int at = 0; at < CHORES; at++) {
      while (due_ns(at) <= now) chores[at].act(&clients[(chores[at].done++ + at * devices / CHORES) % devices]);
      if (due_ns(at) < next) next = due_ns(at);
    }
    struct itimerspec wake = {.it_value = {(start + next) / 1000000000, (start + next) % 1000000000}};
    timerfd_settime(timer, TFD_TIMER_ABSTIME, &wake, NULL);
  }
}

static void set_up(void) {
  clients = calloc(devices + WORKERS + 1, sizeof *clients);
  controller = &clients[devices + WORKERS];
  for (Client *c = clients; c <= controller; c++) {
    c->index = c - clients;
    open_client(c);
    await_acks(64);
  }
  await_acks(0);
  for (Client *c = clients; c < controller; c++) {
    char filter[64];
    sprintf(filter, "fleet/device%d/command", c->index);
    put_subscribe(&c->socket, ++c->last_id, c->index < devices ? filter : "$share/backend/fleet/+/up/#", 1);
    await_acks(1000);
  }
  await_acks(0);
}

int main(int argc, char **argv) {
  if (argc != 6) die("give PORT PIDS DEVICES SECONDS VERSION");
  port = atoi(argv[1]), pids = argv[2], devices = atoi(argv[3]), version = atoi(argv[5]);
  int seconds = atoi(argv[4]), timer = timerfd_create(CLOCK_MONOTONIC, 0);
  if (devices < 1 || devices + WORKERS >= SOCKETS_MAX || seconds > 120) die("DEVICES or SECONDS is out of range");
  signal(SIGPIPE, SIG_IGN);
  epoll_fd = epoll_create1(0);
  epoll_ctl(epoll_fd, EPOLL_CTL_ADD, timer, &(struct epoll_event){EPOLLIN | EPOLLET, {.ptr = NULL}});
  set_up();

  double cpu_before, cpu_after, rss;
  uint64_t start = now_ns();
  run_until(timer, start, WARM_UP_S);
  broker_usage(&cpu_before, &rss);
  measuring = 1;
  run_until(timer, start, WARM_UP_S + seconds);
  broker_usage(&cpu_after, &rss);
  measuring = 0;
  for (uint64_t end = now_ns() + 10e9; arrived < sent && now_ns() < end;) poll_once();

  printf("{\"deliveries_per_s\":%.0f,\"cores\":%.3f,\"rss_end_mib\":%.0f,\"p50_us\":%d,\"p99_us\":%d,"
         "\"reconnects_per_s\":%.1f,\"missing\":%lu,\"disordered\":%lu}\n",
         (double)deliveries / seconds, (cpu_after - cpu_before) / seconds, rss, percentile_us(0.5),
         percentile_us(0.99), (double)reconnects / seconds, sent - arrived, disordered);
  return sent > arrived || disordered;
}
