/* Preloaded into a SITL program, this replaces its clock, its sockets and its threads.
 *
 * Time passes only when the program sleeps or waits on the clock. Its threads become coroutines,
 * which take turns in a fixed order. Its sockets are placeholders, so it reaches no network. All
 * that it reads comes from the harness, over the one descriptor named in HARNESS_LOCKSTEP_FD:
 * whenever it sends motor commands, or its time is up, it reports and waits for the next request.
 * process.py holds the other end.
 */
#undef _FORTIFY_SOURCE
#define _GNU_SOURCE
#include <errno.h>
#include <netdb.h>
#include <netinet/in.h>
#include <pthread.h>
#include <signal.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/eventfd.h>
#include <sys/prctl.h>
#include <sys/select.h>
#include <sys/socket.h>
#include <sys/time.h>
#include <time.h>
#include <ucontext.h>
#include <unistd.h>

/* What a descriptor stands for. The first three are also the parts of a request, in order. */
enum role { STATE, STICKS, SERIAL, LISTENER, SILENT };
enum { STATE_PORT = 9003, STICKS_PORT = 9004, MOTORS_PORT = 9001, SERIAL_PORT = 5761 };
enum { MOST_BYTES = 4096, MOST_THREADS = 16, STACK_BYTES = 1 << 20 };
enum { READS_OF_A_SPIN = 200 }; /* more clock readings than this with no sleep are a busy wait */

static struct {
    uint32_t wait_us; /* report after this long, if no motor commands came first */
    uint16_t bytes[3], unused;
    uint8_t data[MOST_BYTES];
} request;

static struct report {
    uint64_t now_us;
    uint32_t has_motors, serial_bytes;
    float motors_us[4];
    uint8_t serial[MOST_BYTES];
} report;

static struct thread {
    ucontext_t context;
    void *(*run)(void *), *argument, *result;
    int ended;
} threads[MOST_THREADS], *running; /* `running` is null in the main thread */

static ucontext_t main_context;
static int harness = -1, thread_count, reads, accepted;
static int descriptors[SILENT] = {-1, -1, -1, -1};
static uint8_t *unread[3];
static uint64_t now_ns, deadline_ns;

__attribute__((constructor)) static void begin(void)
{
    const char *descriptor = getenv("HARNESS_LOCKSTEP_FD");
    if (!descriptor) return;
    harness = atoi(descriptor);
    prctl(PR_SET_PDEATHSIG, SIGKILL); /* even a program that is stuck ends with the harness */
}

/* Threads */

static void resume(struct thread *thread)
{
    if (thread->ended) return;
    running = thread;
    swapcontext(&main_context, &thread->context);
    running = NULL;
}

static void yield(void) { swapcontext(&running->context, &main_context); }

static void run_thread(void)
{
    running->result = running->run(running->argument);
    running->ended = 1;
}

int pthread_create(pthread_t *id, const pthread_attr_t *options, void *(*run)(void *), void *argument)
{
    if (running || thread_count == MOST_THREADS) return EAGAIN;
    struct thread *thread = &threads[thread_count];
    *id = (pthread_t)thread_count++;
    thread->run = run;
    thread->argument = argument;
    getcontext(&thread->context);
    thread->context.uc_stack = (stack_t){.ss_sp = malloc(STACK_BYTES), .ss_size = STACK_BYTES};
    thread->context.uc_link = &main_context;
    makecontext(&thread->context, run_thread, 0);
    resume(thread);
    return 0;
}

int pthread_join(pthread_t id, void **result)
{
    while (!threads[id].ended) running ? yield() : resume(&threads[id]);
    if (result) *result = threads[id].result;
    return 0;
}

/* The exchange with the harness, after which each thread has one turn. */

static void exchange(void)
{
    report.now_us = now_ns / 1000;
    if (write(harness, &report, offsetof(struct report, serial) + report.serial_bytes) < 0) _exit(0);
    report.has_motors = report.serial_bytes = 0;
    if (read(harness, &request, sizeof request) <= 0) _exit(0);
    deadline_ns = now_ns + 1000ull * request.wait_us;
    unread[STATE] = request.data;
    unread[STICKS] = unread[STATE] + request.bytes[STATE];
    unread[SERIAL] = unread[STICKS] + request.bytes[STICKS];
    for (int n = 0; n < thread_count; n++) resume(&threads[n]);
}

/* The clock */

static void pass(uint64_t ns)
{
    now_ns += ns;
    if (now_ns >= deadline_ns) exchange();
}

static uint64_t read_clock(void)
{
    if (!running && ++reads > READS_OF_A_SPIN) pass(1000);
    return now_ns;
}

int clock_gettime(clockid_t clock, struct timespec *time)
{
    uint64_t ns = read_clock();
    *time = (struct timespec){ns / 1000000000, ns % 1000000000};
    return 0;
}

int gettimeofday(struct timeval *restrict time, void *restrict zone)
{
    uint64_t us = read_clock() / 1000;
    *time = (struct timeval){us / 1000000, us % 1000000};
    return 0;
}

static int sleep_ns(uint64_t ns)
{
    if (running) {
        for (uint64_t until_ns = now_ns + ns; now_ns < until_ns;) yield();
    } else {
        reads = 0;
        pass(ns);
    }
    return 0;
}

int nanosleep(const struct timespec *time, struct timespec *left)
{
    return sleep_ns(time->tv_sec * 1000000000ull + time->tv_nsec);
}

int usleep(useconds_t us) { return sleep_ns(1000ull * us); }

/* Sockets. The declarations' own names for the address types suit glibc's transparent unions. */

#ifndef __GLIBC__
#define __SOCKADDR_ARG struct sockaddr *
#define __CONST_SOCKADDR_ARG const struct sockaddr *
#endif

static int port_of(__CONST_SOCKADDR_ARG address)
{
    const struct sockaddr_in *internet;
    memcpy(&internet, &address, sizeof internet);
    return internet ? ntohs(internet->sin_port) : 0;
}

static enum role role_of(int descriptor)
{
    enum role role = STATE;
    while (role < SILENT && descriptors[role] != descriptor) role++;
    return role;
}

static int nothing_yet(void)
{
    errno = EWOULDBLOCK;
    return -1;
}

int socket(int domain, int type, int protocol) { return eventfd(0, EFD_NONBLOCK); }

int listen(int descriptor, int backlog) { return 0; }

int bind(int descriptor, __CONST_SOCKADDR_ARG address, socklen_t size)
{
    int port = port_of(address);
    if (port == STATE_PORT) descriptors[STATE] = descriptor;
    if (port == STICKS_PORT) descriptors[STICKS] = descriptor;
    if (port == SERIAL_PORT) descriptors[LISTENER] = descriptor;
    return 0;
}

int accept(int descriptor, __SOCKADDR_ARG address, socklen_t *restrict size)
{
    if (role_of(descriptor) != LISTENER || accepted++) return nothing_yet();
    return descriptors[SERIAL] = socket(0, 0, 0);
}

/* The C library's own would open sockets, and might ask a name server. */
int getaddrinfo(const char *host, const char *port, const struct addrinfo *hints, struct addrinfo **found)
{
    struct { struct addrinfo info; struct sockaddr_in address; } *both = calloc(1, sizeof *both);
    both->address.sin_family = both->info.ai_family = AF_INET;
    both->address.sin_port = htons(port ? atoi(port) : 0);
    both->info.ai_addr = (struct sockaddr *)&both->address;
    both->info.ai_addrlen = sizeof both->address;
    *found = &both->info;
    return 0;
}

void freeaddrinfo(struct addrinfo *found) { free(found); }

/* A thread's turn ends here. When it has its next, the wait has succeeded or timed out. */
int select(int count, fd_set *readable, fd_set *writable, fd_set *failed, struct timeval *timeout)
{
    if (running) yield();
    int ready = 0;
    for (int descriptor = 0; descriptor < count; descriptor++) {
        enum role role = role_of(descriptor);
        int has_input = role <= SERIAL ? request.bytes[role] > 0 : role == LISTENER && !accepted;
        if (readable && !has_input) FD_CLR(descriptor, readable);
        if (failed) FD_CLR(descriptor, failed);
        ready += readable && FD_ISSET(descriptor, readable);
        ready += writable && FD_ISSET(descriptor, writable);
    }
    return ready;
}

ssize_t recv(int descriptor, void *data, size_t size, int flags)
{
    enum role role = role_of(descriptor);
    if (role > SERIAL || !request.bytes[role]) return nothing_yet();
    if (size > request.bytes[role]) size = request.bytes[role];
    memcpy(data, unread[role], size);
    unread[role] += size;
    request.bytes[role] = role == SERIAL ? request.bytes[role] - size : 0;
    return size;
}

ssize_t recvfrom(int descriptor, void *restrict data, size_t size, int flags, __SOCKADDR_ARG from,
                 socklen_t *restrict from_size)
{
    return recv(descriptor, data, size, flags);
}

ssize_t send(int descriptor, const void *data, size_t size, int flags)
{
    if (role_of(descriptor) != SERIAL) return size;
    if (report.serial_bytes == MOST_BYTES) return nothing_yet();
    if (size > MOST_BYTES - report.serial_bytes) size = MOST_BYTES - report.serial_bytes;
    memcpy(report.serial + report.serial_bytes, data, size);
    report.serial_bytes += size;
    return size;
}

ssize_t sendto(int descriptor, const void *data, size_t size, int flags, __CONST_SOCKADDR_ARG to,
               socklen_t to_size)
{
    /* The packet is a count, padded to four bytes, and then each motor's pulse. */
    if (port_of(to) == MOTORS_PORT && size >= 4 + sizeof report.motors_us && !running) {
        memcpy(report.motors_us, (const uint8_t *)data + 4, sizeof report.motors_us);
        report.has_motors = 1;
        exchange();
    }
    return size;
}
