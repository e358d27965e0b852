package main

import (
	"errors"
	"slices"
)

// runSeal is the runner for seals.jsonl and live-seals.jsonl.
func runSeal(members object) (outcome, error) {
	f := fields{object: members}
	t := table{name: f.text("collection"), seal: readSeal(f.text("seal"))}
	ringText, items := f.text("ring"), f.array("rows")
	state, list, proof := f.optionalText("state"), f.optionalText("list"), f.optionalText("proof")
	if f.has("log") {
		t.log = f.texts("log")
	}
	if f.broken || list != nil && proof != nil {
		return outcome{}, errors.New("a case needs collection, seal, ring and rows, at most one of list and proof, and only strings in any log")
	}
	var err error
	if t.rows, err = readRows(items); err == nil && state != nil {
		t.state, err = readSealState(*state, t.name)
	}
	if err != nil {
		return outcome{}, err
	}
	var findings []finding
	var loaded code
	switch t.ring, loaded = readRing(ringText); {
	case loaded != accepted:
		findings = []finding{{loaded, ""}}
	case proof != nil:
		findings = t.read(*proof)
	default:
		findings = t.audit(list)
	}
	return sealOutcome(t, findings), nil
}

func readRows(items []any) ([]row, error) {
	var rows []row
	for _, item := range items {
		members, _ := item.(object)
		f := fields{object: members}
		r := row{id: f.text("id"), text: f.text("text"), fields: map[string]string{"url": f.text("url")}}
		if pin := f.optionalText("pin"); pin != nil {
			r.pin = *pin
		}
		var err error
		if r.vector, err = readVector("f32", members.get("vector")); err != nil || f.broken {
			return nil, errors.New("a row needs id, text and url as strings, a string or null as pin, and a vector in hex")
		}
		rows = append(rows, r)
	}
	return rows, nil
}

func sealOutcome(t table, findings []finding) outcome {
	var signed []byte
	var root any
	if t.seal != nil {
		signed = t.seal.signed
		if leaves, complete := t.leaves(); complete {
			root = t.seal.rootOf(leaves).String()
		}
	}
	got := signedOutcome(accepted, signed)
	got.rebuilt["root"] = root
	pairs := [][]string{}
	for _, f := range findings {
		if f.code == undecided {
			got.verdict = undecided
			return got
		}
		pairs = append(pairs, []string{string(f.code), f.id})
	}
	if len(findings) > 0 {
		got.verdict = findings[0].code
	}
	slices.SortFunc(pairs, slices.Compare)
	got.rebuilt["findings"] = pairs
	return got
}
