;; A wasip1 program. Tests fill in the two marked places. Addresses below 64 are for the host's answers.
(module
  (import "wasi_snapshot_preview1" "fd_read" (func $read (param i32 i32 i32 i32) (result i32)))
  (import "wasi_snapshot_preview1" "fd_write" (func $write (param i32 i32 i32 i32) (result i32)))
  (import "wasi_snapshot_preview1" "fd_prestat_get" (func $prestat (param i32 i32) (result i32)))
  (import "wasi_snapshot_preview1" "path_open"
    (func $open (param i32 i32 i32 i32 i32 i64 i64 i32 i32) (result i32)))
  (import "wasi_snapshot_preview1" "path_symlink" (func $symlink (param i32 i32 i32 i32 i32) (result i32)))
  (import "wasi_snapshot_preview1" "path_unlink_file" (func $unlink (param i32 i32 i32) (result i32)))
  (import "wasi_snapshot_preview1" "path_filestat_get" (func $stat (param i32 i32 i32 i32 i32) (result i32)))
  (import "wasi_snapshot_preview1" "path_create_directory" (func $mkdir (param i32 i32 i32) (result i32)))
  (import "wasi_snapshot_preview1" "path_readlink"
    (func $readlink (param i32 i32 i32 i32 i32 i32) (result i32)))
  (import "wasi_snapshot_preview1" "proc_exit" (func $exit (param i32)))
  (memory (export "memory") 1)

  (func $print (param $fd i32) (param $text i32) (param $length i32)
    (loop $rest
      (i32.store (i32.const 0) (local.get $text))
      (i32.store (i32.const 4) (local.get $length))
      (if (call $write (local.get $fd) (i32.const 0) (i32.const 1) (i32.const 8))
        (then (call $exit (i32.const 1))))
      (local.set $text (i32.add (local.get $text) (i32.load (i32.const 8))))
      (br_if $rest (local.tee $length (i32.sub (local.get $length) (i32.load (i32.const 8)))))))

  ;; Copies stdin to stdout.
  (func $copy
    (loop $more
      (i32.store (i32.const 0) (i32.const 64))
      (i32.store (i32.const 4) (i32.const 512))
      (drop (call $read (i32.const 0) (i32.const 0) (i32.const 1) (i32.const 12)))
      (if (i32.load (i32.const 12))
        (then (call $print (i32.const 1) (i32.const 64) (i32.load (i32.const 12))) (br $more)))))

  ;; The descriptor of `/`, which is the only directory with a name of one byte.
  (func $root (result i32) (local $fd i32)
    (local.set $fd (i32.const 2))
    (loop $next
      (if (call $prestat (local.tee $fd (i32.add (local.get $fd) (i32.const 1))) (i32.const 16))
        (then unreachable))
      (br_if $next (i32.ne (i32.load (i32.const 20)) (i32.const 1))))
    (local.get $fd))

  ;; Creates or empties a file, and exits if it cannot.
  (func $create (param $dir i32) (param $path i32) (param $length i32)
    (if (call $open (local.get $dir) (i32.const 1) (local.get $path) (local.get $length)
          (i32.const 9) (i64.const 64) (i64.const 0) (i32.const 0) (i32.const 24))
      (then (call $exit (i32.const 1)))))

  (func $expect (param $wanted i32) (param $found i32)
    (if (i32.ne (local.get $wanted) (local.get $found)) (then unreachable)))

  (func (export "_start")
    ;; START
  )
  ;; DATA
)
