/* requests: a byte that picks a route, and a body. It is posted to a server that runs in this process, on a free
 * loopback port. The answer must be JSON or a stream of that, and must not blame the server. */
#include <curl/curl.h>
#include <signal.h>
#include <unistd.h>

#include "../../tools/serve/worker.h"
#include "fuzz.h"

/* bodies.py has the same order. */
static const char *const paths[] = {"/v1/chat/completions", "/v1/completions", "/v1/responses",
                                    "/v1/messages",         "/completion",     "/v1/messages/count_tokens",
                                    "/v1/embeddings",       "/embedding",      "/tokenize",
                                    "/detokenize",          "/apply-template", "/slots/0?action=restore"};

static job the_job;
static server the_server = {.job = &the_job, .options = &the_job.options, .lock = PTHREAD_MUTEX_INITIALIZER};
static CURL *client;
static buffer answer;

static void *run_worker(void *user) {
    work(user);
    return NULL;
}

static size_t keep_answer(char *bytes, size_t size, size_t count, void *user) {
    add_bytes(user, bytes, size * count);
    return size * count;
}

static bool is_loading(void) {
    pthread_mutex_lock(&the_server.lock);
    bool loading = the_server.phase == LOADING;
    pthread_mutex_unlock(&the_server.lock);
    return loading;
}

static void start_server(void) {
    static char *flags[] = {"-m",   NULL,        "--plugin-dir", NULL,     "--slot-save-path",
                            NULL,   "--host",    "127.0.0.1",    "--port", "0",
                            "-dev", "Reference", "-c",           "768",    "-np",
                            "2",    "-n",        "20",           "--temp", "0"};
    flags[1] = strdup(fixture_path("served"));
    flags[3] = strdup(fixture_path("plugins"));
    flags[5] = strdup(fixture_path("slots"));
    pthread_t worker;
    set_log_level(LOG_ERROR);
    signal(SIGPIPE, SIG_IGN);
    MUST(parse_options(SERVE, sizeof flags / sizeof *flags, flags, &the_job.options, &said));
    the_server.slot_count = (uint32_t)the_job.options.sequence_count;
    MUST(read_access_options(&the_server, &said));
    MUST(start_listening(&the_server, &said));
    MUST(open_served_model(&the_server, &said));
    REQUIRE(pthread_create(&worker, NULL, run_worker, &the_server) == 0 && pthread_detach(worker) == 0);
    while (is_loading())
        usleep(1000);
    /* The worker took these, and would outlast them. */
    signal(SIGINT, SIG_DFL);
    signal(SIGTERM, SIG_DFL);
}

static void start_client(void) {
    static struct curl_slist *headers;
    headers = curl_slist_append(curl_slist_append(NULL, "Content-Type: application/json"), "Expect:");
    REQUIRE((client = curl_easy_init()));
    curl_easy_setopt(client, CURLOPT_PROXY, "");
    curl_easy_setopt(client, CURLOPT_NOSIGNAL, 1L);
    curl_easy_setopt(client, CURLOPT_HTTPHEADER, headers);
    curl_easy_setopt(client, CURLOPT_WRITEFUNCTION, keep_answer);
    curl_easy_setopt(client, CURLOPT_WRITEDATA, &answer);
}

static void require_json(const char *text, size_t length) {
    if (!is_json(text, length))
        broken(__FILE__, __LINE__, "the answer is JSON", answer.data);
}

static void check_events(void) {
    for (const char *line = answer.data, *end; *line; line = end + 1) {
        REQUIRE((end = strchr(line, '\n')));
        if (strncmp(line, "data: ", 6) == 0 && strncmp(line, "data: [DONE]\n", 13) != 0)
            require_json(line + 6, (size_t)(end - line) - 6);
    }
}

void fuzz_requests(input given) {
    if (!client) {
        start_server();
        start_client();
    }
    char url[128];
    long status = 0;
    const char *type = NULL;
    snprintf(url, sizeof url, "%s%s", listening_address(&the_server),
             paths[take_byte(&given) % (sizeof paths / sizeof *paths)]);
    curl_easy_setopt(client, CURLOPT_URL, url);
    curl_easy_setopt(client, CURLOPT_POSTFIELDSIZE, (long)given.length);
    curl_easy_setopt(client, CURLOPT_POSTFIELDS, given.length ? given.data : "");
    answer.length = 0;
    REQUIRE(curl_easy_perform(client) == CURLE_OK);
    add_bytes(&answer, "", 1);
    curl_easy_getinfo(client, CURLINFO_RESPONSE_CODE, &status);
    curl_easy_getinfo(client, CURLINFO_CONTENT_TYPE, &type);
    if (status != 200 && status != 400 && status != 404)
        broken(__FILE__, __LINE__, "a request is answered or refused", answer.data);
    if (strcmp(type, "text/event-stream") == 0)
        check_events();
    else
        require_json(answer.data, answer.length - 1);
}
