tenon_test_program(fail-in-turn fail_in_turn.c Tenon::runtime PkgConfig::JANSSON PkgConfig::CRYPTO)
target_sources(fail-in-turn PRIVATE allocator.c stories.c)
