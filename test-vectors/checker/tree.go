package main

import (
	"crypto/sha256"
	"encoding/hex"
	"math/bits"
	"slices"
	"strings"
)

// A digest is the 32 bytes of a SHA-256.
type digest []byte

func digestOf(parts ...[]byte) digest {
	sum := sha256.Sum256(slices.Concat(parts...))
	return sum[:]
}

// readDigest returns nil for a value that is no hash.
func readDigest(value any) digest {
	text, _ := value.(string)
	if !hashForm.MatchString(text) {
		return nil
	}
	d, _ := hex.DecodeString(strings.TrimPrefix(text, "sha256:"))
	return d
}

func (d digest) String() string { return "sha256:" + hex.EncodeToString(d) }

// The rest follows spec/seal-v1.md, "The tree" and "Proofs".

func nodeOf(left, right digest) digest { return digestOf([]byte{1}, left, right) }

// leftSize is the largest power of two below n, which is at least 2.
func leftSize(n int64) int64 { return 1 << (bits.Len64(uint64(n-1)) - 1) }

func rootOfSorted(leaves []digest) digest {
	switch len(leaves) {
	case 0:
		return digestOf()
	case 1:
		return leaves[0]
	}
	k := leftSize(int64(len(leaves)))
	return nodeOf(rootOfSorted(leaves[:k]), rootOfSorted(leaves[k:]))
}

// climb returns the root to which an audit path leads from the leaf at index, of count leaves. It is nil
// if the path has the wrong length.
func climb(leaf digest, index, count int64, path []digest) digest {
	if count == 1 && len(path) == 0 {
		return leaf
	}
	if count == 1 || len(path) == 0 {
		return nil
	}
	k, below, sibling := leftSize(count), path[:len(path)-1], path[len(path)-1]
	if index < k {
		if left := climb(leaf, index, k, below); left != nil {
			return nodeOf(left, sibling)
		}
	} else if right := climb(leaf, index-k, count-k, below); right != nil {
		return nodeOf(sibling, right)
	}
	return nil
}

// ascends reports whether the index and the path of a proof lead from the row up to the root.
// No count needs more than 53 hashes, so climb also refuses a path of over 64.
func (s *seal) ascends(proof *fields, row keyedLeaf) bool {
	index, path := proof.integer("index", 0, s.count-1), proof.digests("path")
	return !proof.broken && climb(row.leaf, index, s.count, path).String() == s.root
}
