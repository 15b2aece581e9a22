from conversations.scheduler.periodic import get_periodic_jobs


def test_migration_renames_stored_jobs_and_keeps_their_due_times(open_release_install):
    query = "SELECT name, due_at FROM conversations_jobrun ORDER BY id"
    with open_release_install() as install:
        rows_before = install.execute_sql(query)
        install.run("migrate")
        rows_after = install.execute_sql(query)
    assert rows_before
    assert {name for name, _ in rows_after} <= set(get_periodic_jobs("cluster"))
    assert [due_at for _, due_at in rows_after] == [due_at for _, due_at in rows_before]
