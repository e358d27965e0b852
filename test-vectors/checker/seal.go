package main

import (
	"errors"
	"fmt"
)

// A seal's previous is empty if it is the first. One of version 1 is its own base, as a full seal is.
type seal struct {
	statement
	version, sequence, base, settled int64
	count, changed                   int64
	previous, root, changes          string
	coversText                       bool
}

// readSeal follows "Members" in spec/seal.md and spec/seal-v1.md, and returns nil for a seal that breaks them.
func readSeal(text string) *seal {
	f := fieldsOfFile(text, 1<<20)
	version := f.integer("pinproof_seal_version", 1, 2)
	s := &seal{
		statement:  readStatement(f, fmt.Sprintf("pinproof-seal-v%d", version)),
		version:    version,
		sequence:   f.integer("sequence", 1, maxCount),
		previous:   f.hashOrNull("previous"),
		count:      f.integer("count", 0, maxCount),
		root:       f.hash("root"),
		coversText: f.boolean("covers_text"),
	}
	f.texts("keys")
	f.require((s.sequence == 1) == (s.previous == ""))
	s.base, s.settled = s.sequence, s.sequence
	if version == 2 {
		s.base = f.integer("base", 1, s.sequence)
		s.settled = f.integer("settled", s.base, s.sequence)
		s.changed, s.changes = f.integer("changed", 0, maxCount), f.hash("changes")
		f.require(s.base < s.sequence || s.changed == 0)
	}
	if f.broken {
		return nil
	}
	return s
}

// rootOf takes the rows in any order, and builds the tree of the seal's version.
func (s *seal) rootOf(rows []keyedLeaf) digest {
	if s.version == 1 {
		return rootOfSorted(sortedLeaves(rows))
	}
	return nodeAt(0, rows)
}

func (s *seal) hasLeaves(rows []keyedLeaf) bool {
	return int64(len(rows)) == s.count && s.rootOf(rows).String() == s.root
}

// A sealState is the newest seal that was accepted for a collection.
type sealState struct {
	sequence int64
	hash     string
}

// readSealState returns nil if the state file does not know the collection.
func readSealState(text, collection string) (*sealState, error) {
	f := fieldsOfFile(text, 16<<20)
	f.integer("pinproof_seal_state_version", 1, 1)
	var state *sealState
	collections := fields{object: f.members("collections")}
	for name := range collections.object {
		entry := fields{object: collections.members(name)}
		newest := sealState{entry.integer("sequence", 1, maxCount), entry.hash("hash")}
		if f.require(!entry.broken); name == collection {
			state = &newest
		}
	}
	if f.broken {
		return nil, errors.New("state is no seal state file")
	}
	return state, nil
}

// acceptSeal follows spec/seal.md, "Accepting a seal".
func acceptSeal(s *seal, ring []ringKey, collection string, state *sealState, log sealLog) code {
	if s == nil {
		return sealInvalid
	}
	key, _ := findKey(ring, s.kid)
	switch verdict := s.verify(ring); {
	case verdict != accepted:
		return verdict
	case !key.seals:
		return keyNotAllowed
	case s.collection != collection:
		return collectionMismatch
	case state == nil:
		return accepted
	case s.sequence < state.sequence:
		return sealStale
	case s.sequence == state.sequence && hashOf(s.signed) != state.hash,
		s.sequence == state.sequence+1 && s.previous != state.hash,
		s.sequence > state.sequence+1 && s.version == 2 && !log.bridges(s, state):
		return sealForked
	}
	return accepted
}
