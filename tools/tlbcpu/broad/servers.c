/* Workloads of loopback TCP, and of Debian's redis, nginx and sqlite.  The clients count too. */
#define _GNU_SOURCE
#include <fcntl.h>
#include <linux/random.h>
#include <net/if.h>
#include <netinet/in.h>
#include <stdio.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <unistd.h>

#include "broad.h"

#define MESSAGE_BYTES 1024
#define TRANSACTIONS  40

static struct sockaddr_in address;
static int connection;

/* The emulated CPU has no RDRAND, and a program that wants random numbers would wait for them. */
static void credit_entropy(void)
{
    int device = open("/dev/random", O_WRONLY), bits = 256;
    struct rand_pool_info credit = { .entropy_count = bits };

    REQUIRE(ioctl(device, RNDADDENTROPY, &credit) == 0 && close(device) == 0);
}

static void use_port(in_port_t port)
{
    struct ifreq loopback = { .ifr_name = "lo", .ifr_flags = IFF_UP };
    int any = socket(AF_INET, SOCK_DGRAM, 0);

    REQUIRE(ioctl(any, SIOCSIFFLAGS, &loopback) == 0 && close(any) == 0);
    credit_entropy();
    address = (struct sockaddr_in){ AF_INET, htons(port), { htonl(INADDR_LOOPBACK) }, { 0 } };
}

static int try_to_connect(void)
{
    connection = socket(AF_INET, SOCK_STREAM, 0);
    REQUIRE(connection >= 0);
    return connect(connection, &address, sizeof(address));
}

static void await_server(void)
{
    for (int tries = 0; try_to_connect() != 0; tries++) {
        REQUIRE(tries < 100 && close(connection) == 0);
        usleep(50000);
    }
}

/* Sends the request, and requires that the reply is the one given. */
static void exchange(const char *request, const char *reply)
{
    static char received[MESSAGE_BYTES];
    ssize_t sent = (ssize_t)strlen(request), length = (ssize_t)strlen(reply);

    REQUIRE(write(connection, request, sent) == sent);
    REQUIRE(recv(connection, received, length, MSG_WAITALL) == length);
    REQUIRE(memcmp(received, reply, length) == 0);
}

static char message[MESSAGE_BYTES + 1];

static pid_t start_echo_server(in_port_t port)
{
    int listener = socket(AF_INET, SOCK_STREAM, 0);
    pid_t child;

    REQUIRE(listener >= 0);
    use_port(port);
    memset(message, 'm', MESSAGE_BYTES);
    REQUIRE(bind(listener, &address, sizeof(address)) == 0 && listen(listener, 8) == 0);
    if ((child = fork()) != 0)
        return child;
    for (;;) {
        int client = accept(listener, NULL, NULL);

        for (ssize_t length; (length = read(client, message, MESSAGE_BYTES)) > 0;)
            REQUIRE(write(client, message, length) == length);
        REQUIRE(close(client) == 0);
    }
}

static void echo(void)
{
    exchange(message, message);
}

void run_tcp(void)
{
    pid_t server = start_echo_server(7001);

    await_server();
    measure(echo, 200);
    stop(server);
}

static void connect_and_echo(void)
{
    REQUIRE(try_to_connect() == 0);
    echo();
    REQUIRE(close(connection) == 0);
}

void run_tcp_connect(void)
{
    pid_t server = start_echo_server(7002);

    measure(connect_and_echo, 80);
    stop(server);
}

static void set_and_get(void)
{
    static int key;
    char request[64], reply[64];

    key++;
    snprintf(request, sizeof(request), "SET key%d %08d\r\n", key, key);
    exchange(request, "+OK\r\n");
    snprintf(request, sizeof(request), "GET key%d\r\n", key);
    snprintf(reply, sizeof(reply), "$8\r\n%08d\r\n", key);
    exchange(request, reply);
}

void run_redis(void)
{
    pid_t server;

    use_port(6379);
    server = start_program((const char *[]){ "/usr/bin/redis-server", "--save", "", NULL }, -1, -1);
    await_server();
    measure(set_and_get, 150);
    stop(server);
}

static void fetch_page(void)
{
    static const char request[] = "GET /page HTTP/1.0\r\n\r\n", success[] = "HTTP/1.1 200 OK";
    static char reply[2 * PAGE_BYTES];

    REQUIRE(try_to_connect() == 0);
    REQUIRE(write(connection, request, strlen(request)) == (ssize_t)strlen(request));
    REQUIRE(recv(connection, reply, sizeof(reply), MSG_WAITALL) > PAGE_BYTES);
    REQUIRE(memcmp(reply, success, strlen(success)) == 0 && close(connection) == 0);
}

void run_nginx(void)
{
    const char *command[] = { "/usr/sbin/nginx", "-e", "stderr", "-c", "/etc/nginx.conf", NULL };
    pid_t server;

    use_port(80);
    server = start_program(command, -1, -1);
    await_server();
    REQUIRE(close(connection) == 0);
    measure(fetch_page, 80);
    stop(server);
}

static void run_sql(const char *statements)
{
    const char *command[] = { "/usr/bin/sqlite3", "-bail", "/tmp/database", statements, NULL };

    reap(start_program(command, -1, -1));
}

/* Each insertion is a transaction, with a journal to write and to remove. */
void run_sqlite(void)
{
    static const char round[] = "INSERT INTO t(v) VALUES (zeroblob(100)); SELECT count(*) FROM t;";
    static char statements[TRANSACTIONS * sizeof(round)];
    char *rest = statements;

    for (int i = 0; i < TRANSACTIONS; i++)
        rest = stpcpy(rest, round);
    credit_entropy();
    run_sql("CREATE TABLE t(k INTEGER PRIMARY KEY, v);");
    begin();
    run_sql(statements);
    end(TRANSACTIONS);
}
