//! Lets a shared library that is linked on a newer Linux load on `manylinux_2_28`.
//!
//! The linker binds each function to its newest version. Some are old, and got that version only by
//! moving into libc: calls of those go to their first version. `newer.cpp` defines the others.

/// By the version of glibc that first had them.
const MOVED: [(&str, &str); 4] = [
    (
        "2.2.5",
        "dladdr dlclose dlerror dlopen dlsym dlvsym pthread_attr_getguardsize pthread_attr_getstack \
         pthread_attr_setstacksize pthread_create pthread_detach pthread_getattr_np \
         pthread_getspecific pthread_join pthread_key_create pthread_key_delete pthread_kill \
         pthread_mutex_timedlock pthread_mutex_trylock \
         pthread_once pthread_rwlock_rdlock pthread_rwlock_tryrdlock \
         pthread_rwlock_trywrlock pthread_rwlock_unlock pthread_rwlock_wrlock pthread_setspecific \
         pthread_sigmask sem_destroy sem_init sem_post sem_timedwait sem_wait",
    ),
    ("2.3.3", "dladdr1 dlinfo pthread_condattr_setclock"),
    ("2.3.4", "pthread_getaffinity_np pthread_setaffinity_np"),
    ("2.12", "pthread_getname_np pthread_setname_np"),
];

fn moved() -> impl Iterator<Item = (&'static str, &'static str)> {
    let each = |(version, names): (_, &'static str)| {
        names.split_whitespace().map(move |name| (name, version))
    };
    MOVED.into_iter().flat_map(each)
}

/// C++ to compile and link in.
pub fn source() -> String {
    let lines = moved().map(|(name, version)| format!("FIRST_VERSION({name}, {version:?})\n"));
    lines.fold(include_str!("newer.cpp").to_owned(), |all, line| {
        all + &line
    })
}

/// For the driver that links.
pub fn link_flags() -> [String; 3] {
    let wraps: String = moved().map(|(name, _)| format!(",--wrap={name}")).collect();
    [format!("-Wl{wraps}"), "-lpthread".into(), "-ldl".into()]
}
