// Checker verifies pins, record digests, seals, reports, published key rings and the signatures of
// credentials. It is written from spec/ alone, so that its agreement with the test vectors is evidence that
// those pages are enough to implement from.
package main

import (
	"errors"
	"fmt"
	"io"
	"os"
)

const (
	exitDisagreement = 1
	exitBadInput     = 2
	exitUndecided    = 3
)

func main() {
	status, err := run(os.Args[1:])
	if err != nil {
		fmt.Fprintln(os.Stderr, "checker:", err)
		status = exitBadInput
	}
	os.Exit(status)
}

func run(args []string) (int, error) {
	switch {
	case len(args) == 2 && args[0] == "vectors":
		return runVectors(args[1])
	case len(args) == 1 && args[0] == "pin":
		return runOne(runPin)
	case len(args) == 1 && args[0] == "credential":
		return runOne(runCredential)
	}
	return 0, errors.New("usage: checker vectors DIR | checker pin < CASE | checker credential < CASE")
}

func runOne(judge runner) (int, error) {
	text, err := io.ReadAll(os.Stdin)
	if err != nil {
		return 0, err
	}
	members, err := readObject(string(text), false)
	if err != nil {
		return 0, err
	}
	got, err := judge(members)
	if err != nil {
		return 0, err
	}
	fmt.Println(got.verdict)
	if got.verdict == undecided {
		return exitUndecided, nil
	}
	return 0, nil
}
