//! The only tests of the API and of automations that do not run on the cluster, and why.

const SETS_THE_CLOCK: &str = "it sets the clock, and the object store refuses one that is far off";

pub(super) const ONE_MACHINE: &[(&str, &str)] = &[
    (
        "serve::operation::a_write_that_fails_is_refused_with_nothing_kept_and_the_server_recovers",
        "it fails the writes to SQLite's file",
    ),
    (
        "serve::operation::sigterm_lets_a_run_finish_and_its_streams_deliver",
        "a front that drains has no run to wait for, and leaves its streams to another",
    ),
    (
        "serve::e2e_images::with_no_builder_the_run_fails_and_says_what_to_install",
        "`doctor --cloud` asks a front, which does not know what the workers have installed",
    ),
    (
        "serve::e2e_vm::without_a_kernel_no_command_runs_and_doctor_says_what_is_missing",
        "`doctor --cloud` asks a front, which does not know what the workers have installed",
    ),
    ("automations::budgets::a_days_limit_begins_anew_at_midnight_utc", SETS_THE_CLOCK),
    (
        "automations::channels::each_tick_of_a_markdown_schedule_is_a_task_of_its_own",
        SETS_THE_CLOCK,
    ),
    (
        "automations::channels::e2e_bots::keeping::schedules_and_reminders_fire_once_though_the_server_was_down",
        SETS_THE_CLOCK,
    ),
    ("automations::schedules::a_tick_waits_for_the_last_and_only_the_newest_waits", SETS_THE_CLOCK),
    ("automations::schedules::local_times_hold_when_the_clocks_change", SETS_THE_CLOCK),
    ("automations::schedules::missed_ticks_are_made_up_for_once_or_skipped", SETS_THE_CLOCK),
    ("automations::schedules::ticks_need_no_client_and_go_on_after_a_kill", SETS_THE_CLOCK),
    (
        "dashboard::agents::files::a_build_log_has_a_tab_that_shows_its_end_as_text",
        "it puts a log on the server's disk, where a front does not look",
    ),
];
