add_executable(tenon-command
    bench.c
    bench_requests.c
    check.c
    check_child.c
    check_report.c
    check_task.c
    console.c
    devices.c
    embed.c
    history.c
    idle_gpus.c
    inspect.c
    job.c
    main.c
    option_table.c
    options.c
    perplexity.c
    plan.c
    plan_views.c
    pull.c
    registry.c
    run.c
    text.c
    tokenize.c
    trace.c)
set_target_properties(tenon-command PROPERTIES OUTPUT_NAME tenon)
target_link_libraries(tenon-command PRIVATE Tenon::runtime PkgConfig::JANSSON m)
