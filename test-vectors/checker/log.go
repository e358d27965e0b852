package main

import (
	"slices"
	"strconv"
)

// This file follows spec/seal.md, "The log" and "Allowed states".

const maxEntryLine = 1<<20 + 1<<10

// absent is the state of a row that is not there. Any other state is a hash.
const absent = ""

// A sealLog has the text of each entry under its number, in decimal.
type sealLog map[string]string

type change struct{ id, old, new string }

// An entry is a linked one. It has changes only if it counts.
type entry struct {
	seal    *seal
	changes []change
	counts  bool
}

// linked returns nil unless the entry with this number starts with a seal of this hash.
func (l sealLog) linked(sequence int64, hash string) *entry {
	lines := jsonLines(l[strconv.FormatInt(sequence, 10)])
	if len(lines) == 0 || len(lines[0]) > maxEntryLine {
		return nil
	}
	s := readSeal(lines[0])
	if s == nil || s.version != 2 || hashOf(s.signed) != hash {
		return nil
	}
	changes, counts := s.readChanges(lines[1:])
	return &entry{s, changes, counts}
}

func (s *seal) readChanges(lines []string) (changes []change, counts bool) {
	var parts [][]byte
	for _, line := range lines {
		f := fieldsOfLine(line, maxEntryLine)
		c := change{f.nonEmpty("id"), f.hashOrNull("old"), f.hashOrNull("new")}
		if f.broken {
			return nil, false
		}
		changes = append(changes, c)
		parts = append(parts, []byte(c.id), readDigest(c.old), readDigest(c.new))
	}
	if int64(len(changes)) != s.changed || hashOf(frame("pinproof-seal-changes-v2", parts...)) != s.changes {
		return nil, false
	}
	return changes, true
}

// chain returns the head's entry and then each linked one before it, down to the number after floor.
// The head names its predecessor itself, so the chain goes on even if the head's own entry is not linked.
func (l sealLog) chain(head *seal, floor int64) []entry {
	if head.sequence <= floor {
		return nil
	}
	entries := []entry{{seal: head}}
	if own := l.linked(head.sequence, hashOf(head.signed)); own != nil {
		entries[0] = *own
	}
	for sequence := head.sequence - 1; sequence > floor; sequence-- {
		earlier := l.linked(sequence, entries[len(entries)-1].seal.previous)
		if earlier == nil {
			break
		}
		entries = append(entries, *earlier)
	}
	return entries
}

// bridges is check 7 of "Accepting a seal".
func (l sealLog) bridges(head *seal, state *sealState) bool {
	entries := l.chain(head, state.sequence)
	if int64(len(entries)) < head.sequence-state.sequence {
		return state.sequence < head.base
	}
	return entries[len(entries)-1].seal.previous == state.hash
}

// applyCommits takes the rows of the base to those of the head.
func (l sealLog) applyCommits(head *seal, list rowList) {
	for _, e := range slices.Backward(l.chain(head, head.base)) {
		if e.seal.settled != e.seal.sequence {
			continue
		}
		for _, c := range e.changes {
			if c.new == absent {
				delete(list, c.id)
			} else {
				list[c.id] = c.new
			}
		}
	}
}

// An allowance has the rows of the head's tree, and the further states that changes allow under each id.
type allowance struct {
	tree  rowList
	other map[string][]string
}

// allowance is that of a table at rest, whose start is the head.
func (l sealLog) allowance(head *seal, tree rowList) *allowance {
	a := &allowance{tree, map[string][]string{}}
	for _, e := range l.chain(head, head.settled) {
		if !e.counts {
			break
		}
		for _, c := range e.changes {
			a.other[c.id] = append(a.other[c.id], c.old, c.new)
		}
	}
	return a
}

func (a *allowance) allows(id, state string) bool {
	return a.tree[id] == state || slices.Contains(a.other[id], state)
}

// judge takes a row that is there. Its hash is nil if it has none.
func (a *allowance) judge(id string, hash digest) code {
	switch {
	case hash != nil && a.allows(id, hash.String()):
		return accepted
	case a.tree[id] == absent:
		return rowAdded
	}
	return rowReplaced
}
