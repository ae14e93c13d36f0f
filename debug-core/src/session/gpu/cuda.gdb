# cuda-gdb detaches by calling a function in the program. An interrupt of ours must not break that call off.
define _gdbside_leaving
handle SIGSTOP nostop noprint nopass
end
define hook-detach
_gdbside_leaving
if $_isvoid($_gdbside_python)
else
python _gdbside_abandon_calls()
python _gdbside_leaving()
end
end
