package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

type vectorFile struct {
	name   string
	judge  runner
	expect func(vector object) (code, error)
}

var vectorFiles = []vectorFile{
	{"pins", runPin, expectedCode},
	{"key-rings", runPin, expectedCode},
	{"records", runRecord, expectedCode},
	{"seals", runSeal, expectedCode},
	{"live-seals", runSeal, expectedCode},
	{"reports", runReport, expectedCode},
	{"domain-keys", runDomainKeys, expectedCode},
	{"credentials", runCredential, expectedSignature},
}

type tally struct {
	ran     map[string]int
	skipped []string
	status  int
}

func runVectors(dir string) (int, error) {
	t := tally{ran: map[string]int{}, skipped: []string{}}
	summary := map[string]any{}
	for _, file := range vectorFiles {
		text, err := os.ReadFile(filepath.Join(dir, file.name+".jsonl"))
		if err != nil {
			return 0, err
		}
		for i, line := range strings.Split(strings.TrimSuffix(string(text), "\n"), "\n") {
			if err := t.compare(file, line); err != nil {
				return 0, fmt.Errorf("%s.jsonl:%d: %w", file.name, i+1, err)
			}
		}
		summary[file.name] = t.ran[file.name]
	}
	summary["skipped"] = t.skipped
	return t.status, json.NewEncoder(os.Stdout).Encode(summary)
}

func (t *tally) compare(file vectorFile, line string) error {
	vector, err := readObject(line, false)
	if err != nil {
		return err
	}
	name, _ := vector.get("name").(string)
	if name == "" {
		return errors.New("a vector needs a name")
	}
	want, err := file.expect(vector)
	if err != nil || want == "" {
		return err
	}
	got, err := file.judge(vector)
	if err != nil {
		return err
	}
	match := func(what string, got, want any) {
		gotText, _ := json.Marshal(got)
		wantText, _ := json.Marshal(want)
		if !slices.Equal(gotText, wantText) {
			fmt.Fprintf(os.Stderr, "%s: %s is %s, expected %s\n", name, what, gotText, wantText)
			t.status = exitDisagreement
		}
	}
	if got.verdict == undecided {
		t.skipped = append(t.skipped, name)
	} else {
		t.ran[file.name]++
		match("the code", got.verdict, want)
	}
	for _, member := range slices.Sorted(maps.Keys(got.rebuilt)) {
		if !vector.has(member) {
			return fmt.Errorf("a vector needs %s", member)
		}
		// What is signed or hashed is never normalised, so a skipped vector is held to whatever it gives.
		if want := vector.get(member); got.verdict != undecided || want != nil {
			match(member, got.rebuilt[member], want)
		}
	}
	return nil
}

func expectedCode(vector object) (code, error) {
	want, _ := vector.get("expect").(string)
	if want == "" {
		return "", errors.New("expect must be a code")
	}
	return code(want), nil
}

// expectedSignature returns no code for a vector that says nothing of its signature.
func expectedSignature(vector object) (code, error) {
	switch valid := vector.get("signature_valid"); {
	case valid == true:
		return accepted, nil
	case valid == false:
		return signatureInvalid, nil
	case valid == nil && vector.has("signature_valid"):
		return "", nil
	}
	return "", errors.New("signature_valid must be true, false or null")
}
