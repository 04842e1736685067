package contract

import (
	"bufio"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"syscall"
	"time"
)

// Serve is the life of a child of a [Host]. It prints its pid when it has started and after each step that stdin names,
// and returns at the end of stdin.
func Serve() error {
	signal.Notify(make(chan os.Signal, 1), syscall.SIGHUP) // which the caller may ignore, under nohup
	program, err := os.Executable()
	for orders := bufio.NewScanner(os.Stdin); err == nil; {
		if _, err := fmt.Println(os.Getpid()); err != nil || !orders.Scan() {
			return err
		}
		twin := &exec.Cmd{Path: program, Args: os.Args}
		switch step := Step(orders.Text()); step {
		case IgnoreHangup:
			signal.Ignore(syscall.SIGHUP)
		case Exec:
			err = syscall.Exec(program, append(os.Args, string(step)), os.Environ())
		case Work:
			for began, used := cpuTime(), time.Duration(0); used < WorkTime; {
				used = cpuTime() - began
			}
			err = twin.Run()
		case Write:
			_, err = syscall.Write(firstFile, []byte("a line\n"))
		case Abandon:
			twin.Stdin, twin.Stdout = os.Stdin, os.Stdout
			return twin.Start()
		default:
			err = fmt.Errorf("there is no step %q", step)
		}
	}
	return err
}

func cpuTime() time.Duration {
	var usage syscall.Rusage
	_ = syscall.Getrusage(syscall.RUSAGE_SELF, &usage) // which fails only for a wrong argument
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}
