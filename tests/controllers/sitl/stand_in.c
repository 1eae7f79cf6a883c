/* A small flight controller with the outside of Betaflight SITL: its ports, threads, clock, MSP and
 * CLI. Its law is a P controller that counts on its clock, so any slip in the lockstep shows.
 * `set fault = 1` crashes it at the first turn, 2 hangs it there, and 3 keeps it from arming.
 */
#include <arpa/inet.h>
#include <pthread.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/select.h>
#include <time.h>
#include <unistd.h>

#if YEAR == 26
enum { GYRO_US = 1000, YAW = 1 };
static const uint8_t version[] = {26, 6, 1};
#else
enum { GYRO_US = 125, YAW = -1 };
static const uint8_t version[] = {4, 5, 5};
#endif

static struct { int p_roll, fault, pid_process_denom; } settings = {45, 0, 1};
static double state[18];
static uint16_t channels[16];
static int fresh, in_cli, client = -1;

static int open_port(int type, int port)
{
    struct sockaddr_in address = {AF_INET, htons(port), {htonl(INADDR_LOOPBACK)}};
    int descriptor = socket(AF_INET, type, 0);
    return bind(descriptor, (struct sockaddr *)&address, sizeof address) ? -1 : descriptor;
}

static int has_input(int descriptor)
{
    fd_set set;
    FD_ZERO(&set);
    FD_SET(descriptor, &set);
    return select(descriptor + 1, &set, NULL, NULL, &(struct timeval){0, 100000}) == 1;
}

static double dps(int axis) { return (int)(state[1 + axis] * 57.29578 * 16.4) / 16.384 * (int[]){1, -1, YAW}[axis]; }
static int armed(void) { return channels[4] > 1700 && settings.fault != 3; }

static void reply(uint8_t command, const void *payload, uint8_t size)
{
    uint8_t frame[64] = {'$', 'X', '>', 0, command, 0, size, 0}, crc = 0;
    memcpy(frame + 8, payload, size);
    for (int n = 3; n < 8 + size; n++) {
        crc ^= frame[n];
        for (int bit = 0; bit < 8; bit++) crc = crc << 1 ^ (crc & 0x80 ? 0xD5 : 0);
    }
    frame[8 + size] = crc;
    send(client, frame, 9 + size, 0);
}

static void command(const char *line)
{
    const char *answer = "\r\n# ";
    sscanf(line, "set p_roll = %d", &settings.p_roll);
    sscanf(line, "set fault = %d", &settings.fault);
    sscanf(line, "set pid_process_denom = %d", &settings.pid_process_denom);
    if (strstr(line, "dyn_notch") || strstr(line, "dshot") || strstr(line, "p_rol ="))
        answer = "###ERROR IN set: INVALID NAME###\r\n# ";
    if (strstr(line, "= 9999")) answer = "###ERROR IN set: INVALID VALUE###\r\n# ";
    if (!strcmp(line, "save\n")) {
        fwrite(&settings, sizeof settings, 1, fopen("eeprom.bin", "w"));
        exit(0);
    }
    send(client, answer, strlen(answer), 0);
}

static void *serial(void *unused)
{
    int listener = open_port(SOCK_STREAM, 5761);
    listen(listener, 1);
    while (!has_input(listener)) {}
    for (client = accept(listener, NULL, NULL);;) {
        char in[256] = {0};
        if (!has_input(client) || recv(client, in, sizeof in - 1, 0) <= 0) continue;
        if ((in_cli |= in[0] == '#')) command(in);
        else if (in[1] == 'M') memcpy(channels, in + 5, 16);
        else if (in[4] == 3) reply(3, version, 3);
        else if (in[4] == 101) reply(101, (uint8_t[21]){[6] = armed(), [16] = 26, [17] = armed() ? 0 : 128}, 21);
        else if (in[4] == 102) reply(102, (int16_t[9]){[5] = dps(2) * 16.384}, 18);
    }
}

static void *datagrams(void *port)
{
    for (int descriptor = open_port(SOCK_DGRAM, (intptr_t)port);;) {
        uint8_t packet[200];
        int size = has_input(descriptor) ? recvfrom(descriptor, packet, sizeof packet, 0, NULL, NULL) : 0;
        if (size == sizeof state) memcpy(state, packet, size), fresh = 1;
        if (size == 40 && YEAR == 26) memcpy(channels, packet + 8, 32);
    }
}

static int64_t micros(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1000000 + now.tv_nsec / 1000;
}

int main(void)
{
    FILE *saved = fopen("eeprom.bin", "r");
    if (saved && !fread(&settings, sizeof settings, 1, saved)) return 1;
    pthread_t thread;
    pthread_create(&thread, NULL, serial, NULL);
    pthread_create(&thread, NULL, datagrams, (void *)9003);
    pthread_create(&thread, NULL, datagrams, (void *)9004);
    struct sockaddr_in to = {AF_INET, htons(9001), {htonl(INADDR_LOOPBACK)}};
    int out = socket(AF_INET, SOCK_DGRAM, 0), period = GYRO_US * settings.pid_process_denom;
    for (int64_t last = micros(), now;; last = now) {
        nanosleep(&(struct timespec){0, 1000 * (period - 5)}, NULL);
        while ((now = micros()) < last + period) {}
        double sum[3];
        for (int axis = 0; axis < 3; axis++) {
            double stick = (channels[(int[]){0, 1, 3}[axis]] - 1500) / (axis == 2 ? -500.0 : 500.0);
            double error = stick * (70 + 600 * (stick < 0 ? -stick : stick)) - dps(axis);
            sum[axis] = (axis ? 45 : settings.p_roll) * 0.032 * error * (now - last) / period;
        }
        if (armed() && channels[0] != 1500 && settings.fault == 1) abort();
        while (armed() && channels[0] != 1500 && *(volatile int *)&settings.fault == 2) {}
        double r = sum[0], p = sum[1], y = sum[2], t = 1055 + (channels[2] - 1050) * 945.0 / 950;
        struct { uint16_t count; float us[16]; } motors = {4, {t - r + p + y, t - r - p - y, t + r + p - y, t + r - p + y}};
        if (fresh) fresh = 0, sendto(out, &motors, sizeof motors, 0, (struct sockaddr *)&to, sizeof to);
    }
}
