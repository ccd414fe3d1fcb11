/* keel devices, and the claims of keel watch --wait-free. */
#include "support/jobs.h"

#include <fcntl.h>
#include <signal.h>
#include <sys/inotify.h>
#include <unistd.h>

#define MIB 1048576.0

static const json_t *device(const json_t *list, const char *id) {
    for (size_t i = 0; i < json_array_size(list); i++)
        if (strcmp(text(json_array_get(list, i), "id"), id) == 0)
            return json_array_get(list, i);
    fail_msg("there is no device %s", id);
    return NULL;
}

static bool is_null(const json_t *object, const char *key) {
    return json_is_null(json_object_get(object, key));
}

static json_int_t only_pid(const json_t *unit) {
    assert_true(json_is_true(json_object_get(unit, "in_use")));
    assert_int_equal(json_array_size(json_object_get(unit, "pids")), 1);
    return json_integer_value(json_array_get(json_object_get(unit, "pids"), 0));
}

static const char *path_in(const char *variable) {
    const char *path = getenv(variable);
    assert_non_null(path);
    return path ? path : "";
}

static const json_t *free_device(void) {
    return json_array_get(run_json("keel devices --wait-free --json"), 0);
}

static void the_real_cpu_and_opencl_devices_are_listed(void **state) {
    unsetenv("KEEL_SYSTEM_ROOT");
#ifndef KEEL_SANITIZED /* the drivers leak */
    unsetenv("OCL_ICD_VENDORS");
#endif
    const json_t *list = run_json("keel devices --json"), *cpu = device(list, "cpu");
    assert_true(*text(cpu, "name") && number(cpu, "cores") >= 1 && is_null(cpu, "uuid"));
    assert_true(number(cpu, "memory_used") > 0 &&
                number(cpu, "memory_used") < number(cpu, "memory_total"));
    assert_true(number(cpu, "utilization") >= 0 && number(cpu, "utilization") <= 100);
    if (strcmp(text(json_array_get(list, 1), "kind"), "opencl") != 0) {
        print_message("skipped for want of an OpenCL device\n");
        return;
    }
    const json_t *opencl = device(list, "opencl:0");
    assert_true(*text(opencl, "name") && number(opencl, "memory_total") > 0);
    assert_true(is_null(opencl, "in_use") && is_null(opencl, "pids"));
}

static void the_tightest_control_group_sets_the_memory(void **state) {
    system_file("proc/cpuinfo", "processor\t: 0\nmodel name\t: Made-up 9000\n");
    system_file("proc/meminfo", "MemTotal: 1000000 kB\nMemFree: 1 kB\nMemAvailable: 900000 kB\n");
    system_file("proc/self/cgroup", "0::/pod/app\n");
    system_file("sys/fs/cgroup/pod/app/memory.max", "5000\n");
    system_file("sys/fs/cgroup/pod/app/memory.current", "1000\n");
    system_file("sys/fs/cgroup/pod/memory.max", "8000\n");
    system_file("sys/fs/cgroup/pod/memory.current", "7500\n");
    system_file("sys/fs/cgroup/pod/memory.stat", "anon 7000\ninactive_file 300\nactive_file 200\n");
    system_file("sys/fs/cgroup/memory.max", "max\n");
    const json_t *list = run_json("keel devices --json"), *cpu = device(list, "cpu");
    assert_int_equal(json_array_size(list), 1);
    assert_string_equal(text(cpu, "name"), "Made-up 9000");
    assert_true(number(cpu, "memory_total") == 8000 && number(cpu, "memory_used") == 7000);
}

static void gpus_are_listed_with_their_users_and_what_is_unknown_is_null(void **state) {
    char crowd[512] = "[7, null]";
    for (int i = 1; i < 40; i++)
        snprintf(crowd + strlen(crowd), sizeof crowd - strlen(crowd), ",[%d,1]", 100 + i);
    set_cards(line_of(CARD(UUID_A,
                           "'used': 900, 'reserved': 500, 'utilization': 87, 'milliwatts': 312500, "
                           "'processes': [[%d, 800]]") ", {'error': 15}, "
                                                       "{'name': 'Odd \\u001b[2J\\\"'}, " CARD(
                                                           UUID_B, "'processes': [%s]"),
                      getpid(), crowd));
    const json_t *list = run_json("keel devices --json"), *first = device(list, "cuda:0");
    assert_string_equal(text(first, "kind"), "cuda");
    assert_string_equal(text(first, "uuid"), UUID_A);
    assert_int_equal(only_pid(first), getpid());
    assert_true(number(first, "memory_total") == 81920 * MIB &&
                number(first, "memory_used") == 900 * MIB);
    assert_true(number(first, "utilization") == 87 && number(first, "power_w") == 312.5);
    const char *unknown[] = {"uuid",         "in_use",      "pids",
                             "memory_total", "memory_used", "utilization"};
    for (int i = 0; i < COUNT(unknown); i++)
        assert_true(is_null(device(list, "cuda:1"), unknown[i]));
    assert_string_equal(text(device(list, "cuda:1"), "name"), "Odd \x1b[2J\"");
    const json_t *users = json_object_get(device(list, "cuda:2"), "processes");
    assert_true(json_array_size(users) == 40 && is_null(json_array_get(users, 0), "memory_used"));
    const outcome *table = run_well("keel devices");
    assert_holds(table->output, "in use   87%      900 MiB  81920 MiB\n");
    assert_holds(table->output, "800 MiB  test_cli_device\n");
    assert_holds(table->output, "Odd ?[2J");
    assert_holds(table->errors, "cannot list GPU 1: it has fallen off the bus");
}

static void cuda_visible_devices_chooses_and_numbers_the_gpus(void **state) {
    static const struct {
        const char *visible, *id; /* of the second card, which alone is free */
    } cases[] = {{"0,1", "cuda:1"},           {"1", "cuda:0"},
                 {"1, 0", "cuda:0"},          {UUID_B, "cuda:0"},
                 {"GPU-aa,GPU-bb", "cuda:1"}, {"1,-1,0", "cuda:0"}};
    set_cards(CARD(UUID_A, BUSY) "," CARD(UUID_B, IDLE));
    for (int i = 0; i < COUNT(cases); i++) {
        setenv("CUDA_VISIBLE_DEVICES", cases[i].visible, true);
        const json_t *found = free_device();
        assert_string_equal(text(found, "id"), cases[i].id);
        assert_string_equal(text(found, "uuid"), UUID_B);
    }
    const char *hiding[] = {"", "-1", "2,1", "1,1", "GPU-", "none"};
    for (int i = 0; i < COUNT(hiding); i++) {
        setenv("CUDA_VISIBLE_DEVICES", hiding[i], true);
        assert_refused("keel devices --wait-free", 1, "which hides every NVIDIA GPU");
    }
}

static void unlike_cards_have_the_numbers_that_cuda_gives_them(void **state) {
    set_machine("{'cuda_order': [1, 0], 'cards': [{'name': 'Slow', 'uuid': '" UUID_A "', " BUSY
                "}, " CARD(UUID_B, IDLE) "]}");
    assert_string_equal(run_well("keel devices --wait-free")->output, "cuda:0\n");
    setenv("CUDA_DEVICE_ORDER", "PCI_BUS_ID", true);
    assert_string_equal(run_well("keel devices --wait-free")->output, "cuda:1\n");
}

static void under_mig_the_instances_are_the_devices(void **state) {
    set_cards(
        CARD(UUID_A, "'instances': [" CARD("MIG-1", BUSY) ", null, " CARD("MIG-2", IDLE) "]"));
    assert_string_equal(run_well("keel devices --wait-free")->output, "MIG-2\n");
    assert_string_equal(run_well("keel watch --wait-free -- printenv CUDA_VISIBLE_DEVICES")->output,
                        "MIG-2\n");
    setenv("CUDA_VISIBLE_DEVICES", "MIG-2", true);
    assert_string_equal(run_well("keel devices --wait-free")->output, "cuda:0\n");
}

static void with_nothing_to_wait_for_the_wait_fails(void **state) {
    assert_refused("keel devices --wait-free", 1, "there is no accelerator to wait for");
    assert_refused("keel watch --wait-free -- echo ran", 1, "there is no accelerator to wait for");
    set_machine("{'start_error': 9}");
    assert_refused("keel devices --wait-free", 1, "the driver is not loaded");
    set_cards("{'name': 'Silent'}");
    assert_refused("keel devices --wait-free", 1, "none of them can say whether it is in use");
}

static void a_card_is_free_with_no_process_and_next_to_no_memory(void **state) {
    set_cards(CARD(UUID_A, BUSY) "," CARD(UUID_B, "'used': 5000, 'processes': []"));
    job waiter = start_job("exec keel devices --wait-free");
    await_errors(&waiter, "waiting for an accelerator; 2 in use");
    set_cards(CARD(UUID_A, BUSY) "," CARD(UUID_B, "'used': 4, 'reserved': 900, 'processes': []"));
    const outcome *result = finish_job(&waiter);
    assert_int_equal(result->status, 0);
    assert_string_equal(result->output, "cuda:1\n");
    assert_int_not_equal(access(path_in("KEEL_LOCK_FOLDER"), F_OK), 0);
}

static void two_waiters_never_share_a_card(void **state) {
    const char *script = "exec keel watch --wait-free -- sh -c 'echo $CUDA_VISIBLE_DEVICES; cat'";
    set_cards(CARD(UUID_A, IDLE) "," CARD(UUID_B, IDLE));
    job first = start_job(script), second = start_job(script);
    bool first_has_a = strcmp(await_output(&first, "\n"), UUID_A "\n") == 0;
    assert_string_equal(await_output(&second, "\n"), first_has_a ? UUID_B "\n" : UUID_A "\n");
    job third = start_job(script), impatient = start_job(script);
    await_errors(&third, "waiting");
    await_errors(&impatient, "waiting");
    kill(impatient.pid, SIGINT);
    const outcome *result = finish_job(&impatient);
    assert_true(result->status == 130 && !*result->output);
    const json_t *claimed = device(run_json("keel devices --json"), "cuda:0");
    assert_true(json_is_true(json_object_get(claimed, "claimed")) &&
                json_is_true(json_object_get(claimed, "in_use")));
    assert_int_equal(finish_job(first_has_a ? &second : &first)->status, 0);
    assert_string_equal(finish_job(&third)->output, UUID_B "\n");
    setenv("KEEL_LOCK_FOLDER", "/dev/null/locks", true);
    assert_refused("keel watch --wait-free -- echo ran", 1, "KEEL_LOCK_FOLDER");
}

static void waiters_inside_a_claim_take_turns_with_its_card(void **state) {
    set_cards(CARD(UUID_A, IDLE));
    const char *nested = "keel watch --wait-free -- sh -c 'keel devices --wait-free; "
                         "keel watch --wait-free -- printenv CUDA_VISIBLE_DEVICES'";
    assert_string_equal(run_job(nested)->output, "cuda:0\n" UUID_A "\n");
    job outer = start_job("exec keel watch --wait-free -- sh -c 'echo $KEEL_CLAIM; cat'");
    char script[512];
    const char *claim = await_output(&outer, "\n");
    snprintf(script, sizeof script,
             "KEEL_CLAIM=%.*s exec keel watch --wait-free -- sh -c 'echo in; cat'",
             (int)strcspn(claim, "\n"), claim);
    job first = start_job(script);
    await_output(&first, "in");
    job second = start_job(script);
    await_errors(&second, "waiting");
    finish_job(&first);
    assert_string_equal(finish_job(&second)->output, "in\n");
    finish_job(&outer);
}

/* As libtpu does. The child lets go when `*release` is closed. */
static pid_t hold_tpu_lock(int *release) {
    int taken[2], wanted[2];
    assert_int_equal(pipe2(taken, O_CLOEXEC) | pipe2(wanted, O_CLOEXEC), 0);
    char byte = 0;
    pid_t child = fork();
    if (child == 0) {
        close(wanted[1]);
        int file = open(path_in("KEEL_TPU_LOCKFILE"), O_RDWR | O_CREAT, 0644);
        _exit(lockf(file, F_TLOCK, 0) != 0 || write(taken[1], &byte, 1) != 1 ||
              read(wanted[0], &byte, 1) != 0);
    }
    close(taken[1]);
    close(wanted[0]);
    assert_int_equal(read(taken[0], &byte, 1), 1);
    close(taken[0]);
    *release = wanted[1];
    return child;
}

static void a_tpu_is_in_use_while_a_process_holds_its_lock(void **state) {
    int release;
    pid_t holder = hold_tpu_lock(&release);
    int changes = inotify_init1(IN_NONBLOCK | IN_CLOEXEC);
    assert_true(inotify_add_watch(changes, path_in("KEEL_TPU_LOCKFILE"), IN_CLOSE_WRITE) >= 0);
    const json_t *tpu = device(run_json("keel devices --json"), "tpu:0");
    assert_string_equal(text(tpu, "kind"), "tpu");
    assert_int_equal(only_pid(tpu), holder);
    job waiter = start_job("exec keel devices --wait-free");
    await_errors(&waiter, "waiting");
    /* Nobody can take that lock without opening the file to write. */
    assert_int_equal(read(changes, (char[256]){0}, 256), -1);
    close(changes);
    close(release);
    assert_int_equal(wait_for_program(holder), 0);
    assert_string_equal(finish_job(&waiter)->output, "tpu:0\n");
    assert_true(json_is_false(json_object_get(free_device(), "in_use")));
}

static void tpu_chips_are_found_on_the_bus_and_their_lock_is_never_created(void **state) {
    static const char *const codes[] = {"0x0063\n", "0x0042\n" /* a network card */, "0x0063\n"};
    for (int i = 0; i < COUNT(codes); i++) {
        system_file(line_of("sys/bus/pci/devices/%d/vendor", i), "0x1ae0\n");
        system_file(line_of("sys/bus/pci/devices/%d/device", i), codes[i]);
    }
    assert_string_equal(text(free_device(), "name"), "TPU v5e, 2 chips");
    assert_string_equal(run_well("keel watch --wait-free -- echo ran")->output, "ran\n");
    system_file("proc/41/fd/0", "");
    system_file("proc/42/fd/0", "");
    assert_int_equal(run_job("cd $KEEL_SYSTEM_ROOT && ln -s /dev/vfio/8 proc/41/fd/5 && "
                             "ln -s /dev/vfio/3 proc/42/fd/5 && "
                             "ln -s ../groups/3 sys/bus/pci/devices/2/iommu_group")
                         ->status,
                     0);
    assert_int_equal(only_pid(device(run_json("keel devices --json"), "tpu:0")), 42);
    assert_int_not_equal(access(path_in("KEEL_TPU_LOCKFILE"), F_OK), 0);
}

RUN_TESTS(MACHINE_TEST(the_real_cpu_and_opencl_devices_are_listed),
          MACHINE_TEST(the_tightest_control_group_sets_the_memory),
          MACHINE_TEST(gpus_are_listed_with_their_users_and_what_is_unknown_is_null),
          MACHINE_TEST(cuda_visible_devices_chooses_and_numbers_the_gpus),
          MACHINE_TEST(unlike_cards_have_the_numbers_that_cuda_gives_them),
          MACHINE_TEST(under_mig_the_instances_are_the_devices),
          MACHINE_TEST(with_nothing_to_wait_for_the_wait_fails),
          MACHINE_TEST(a_card_is_free_with_no_process_and_next_to_no_memory),
          MACHINE_TEST(two_waiters_never_share_a_card),
          MACHINE_TEST(waiters_inside_a_claim_take_turns_with_its_card),
          MACHINE_TEST(a_tpu_is_in_use_while_a_process_holds_its_lock),
          MACHINE_TEST(tpu_chips_are_found_on_the_bus_and_their_lock_is_never_created))
