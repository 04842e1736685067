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

// Serve is the main function of a child of a [Host]. It reads steps from stdin, and prints its pid when it has started
// and after each step. It returns at the end of stdin.
func Serve() error {
	// Catching SIGHUP undoes an "ignore" that the child inherits when the caller runs under nohup.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGHUP)
	program, err := os.Executable()
	orders := bufio.NewScanner(os.Stdin)
	for err == nil {
		if _, err := fmt.Println(os.Getpid()); err != nil {
			return err
		}
		if !orders.Scan() {
			return nil
		}
		twin := &exec.Cmd{Path: program, Args: os.Args}
		step := Step(orders.Text())
		switch step {
		case IgnoreHangup:
			signal.Ignore(syscall.SIGHUP)
		case Exec:
			err = syscall.Exec(program, append(os.Args, string(step)), os.Environ())
		case Work:
			began := cpuTime()
			for used := time.Duration(0); used < WorkTime; {
				used = cpuTime() - began
			}
			err = twin.Run()
		case Write:
			_, err = syscall.Write(firstFile, []byte("a line\n"))
		case Abandon:
			twin.Stdin = os.Stdin
			twin.Stdout = os.Stdout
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
