from hillcar_tui.cli.main import run_and_exit

run_and_exit()
