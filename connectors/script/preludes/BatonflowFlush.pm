package BatonflowFlush;
$| = 1;
1;
